"""One algorithm a file: its settings, its kernel and its departures from the paper."""
