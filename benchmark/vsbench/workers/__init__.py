"""Running functions in other processes, each from fresh module state if it asks for that."""
