"""Model fitting, calibration, evaluation and promotion."""
