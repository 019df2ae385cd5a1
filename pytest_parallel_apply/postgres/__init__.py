"""Installs, clusters and their processes. Nothing here knows what is being measured."""
