"""Which code a build changes, and whether a profile shows that it ran."""
