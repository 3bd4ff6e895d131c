"""The steps of a scan and of a rescore."""
