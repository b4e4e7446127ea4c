"""Measuring and choosing models: cross-validation, objectives, metrics, calibration and decision rules."""
