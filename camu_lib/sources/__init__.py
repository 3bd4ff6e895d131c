"""Object sources: a directory, an S3 prefix or a URI list."""
