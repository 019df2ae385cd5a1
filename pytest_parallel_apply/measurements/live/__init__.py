"""Measurements under live load."""
