"""Off-policy evaluation: from held-out rows to scores, and from scores to an interval."""
