"""From tables to coded chunks, by a sample sort that never holds more than a few batches.

1. `survey` settles what must be the same in every batch: bin edges, and how dates are read.
2. `runs` checks each batch, hashes its labels, sorts it by episode and time, and shelves it.
3. `vocabulary` gathers the labels and gives them their codes.
4. `segments` merges one range of episodes from every run, and links each row to what followed.
5. `chunks` cuts the segments into chunks, at places that depend on the log alone.

`pipeline` joins the steps. Steps 1, 2 and 4 run on threads or on workers.
"""
