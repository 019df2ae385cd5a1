"""Workloads that are put together from features, and named by them."""
