"""The qbound command."""
