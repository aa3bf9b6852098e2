"""Numerical code: means, confidence intervals, hypothesis tests and significance decisions."""
