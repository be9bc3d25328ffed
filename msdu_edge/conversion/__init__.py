"""Checked export and calibration."""
