"""Accuracy and latency runs, with their reports and plots."""
