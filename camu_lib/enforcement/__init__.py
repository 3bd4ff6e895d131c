"""Snapshot publication, the change feed and erasure."""
