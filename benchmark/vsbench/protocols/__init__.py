"""Which videos train, validate and test, and which epoch is reported."""
