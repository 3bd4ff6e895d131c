"""The cascade, the verdict rule, and the public check function."""
