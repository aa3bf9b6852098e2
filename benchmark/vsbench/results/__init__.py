"""Merging stores and score files, resolving versions, and finding a run by name."""
