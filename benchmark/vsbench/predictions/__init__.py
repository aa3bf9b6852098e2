"""Predictions made outside vsbench: from files or from a custom training loop."""
