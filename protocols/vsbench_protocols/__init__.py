"""Data only: datasets, protocols, studies and published scores."""
