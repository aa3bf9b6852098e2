"""The metrics as array functions, and the evaluator that applies them to a video."""
