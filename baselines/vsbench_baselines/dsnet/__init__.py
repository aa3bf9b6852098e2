"""DSNet, anchor-free and anchor-based."""
