"""Finding, reading, checking, fetching and generating datasets."""
