"""Video files: decoding, feature extraction, labels, and writing summaries."""
