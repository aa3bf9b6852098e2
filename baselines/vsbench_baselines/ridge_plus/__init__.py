"""`ridge-plus`: ridge regressions that weight training videos by similarity to the input."""
