"""Converting scores to summaries: shots, the knapsack and KTS, as functions on arrays."""
