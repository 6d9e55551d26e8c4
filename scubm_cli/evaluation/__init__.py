"""Detection metrics, confidence intervals and calibration."""
