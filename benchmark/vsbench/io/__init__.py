"""File access: atomic writes, text, CSV, TOML, HDF5, archives and the cache."""
