"""Computes the scores of loaded runs and of reference rows."""
