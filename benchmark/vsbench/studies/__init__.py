"""A study is a grid of trials plus an analysis."""
