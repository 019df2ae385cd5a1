"""A test's measuring: its rounds, its share of the time, and its findings."""
