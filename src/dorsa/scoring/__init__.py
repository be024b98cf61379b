"""From raw scores to decisions: calibration, thresholds and fusion."""
