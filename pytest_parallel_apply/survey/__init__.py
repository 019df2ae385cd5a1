"""The survey: a few transactions of many workloads in one stream, counted and never timed."""
