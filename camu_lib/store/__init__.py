"""The database, caches and model registry that several packages share."""
