"""Frozen records that every other part shares."""
