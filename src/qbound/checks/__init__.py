"""Tests of what an estimator assumes, one a file."""
