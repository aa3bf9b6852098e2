"""The types that every layer shares: videos, methods, signatures, run keys and scores."""
