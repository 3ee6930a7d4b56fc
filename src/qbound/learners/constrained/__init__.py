"""Learning within limits, and against a baseline."""
