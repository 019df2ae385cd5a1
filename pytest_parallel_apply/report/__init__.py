"""Reports. Each is drawn from a record alone."""
