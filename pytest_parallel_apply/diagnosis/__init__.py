"""Where the time of a drain goes."""
