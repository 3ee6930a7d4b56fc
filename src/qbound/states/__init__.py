"""From a log's columns to a state."""
