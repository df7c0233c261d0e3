"""jshort timed beside its peers, on the same data and in the same run."""
