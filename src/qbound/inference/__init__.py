"""Variances, intervals and diagnostics."""
