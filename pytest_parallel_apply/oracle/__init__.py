"""The correctness oracle."""
