"""Run records, result validation, drift detection, operational alerts and health checks."""
