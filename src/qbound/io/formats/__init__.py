"""One file for each kind of source. All give the same `Table`."""
