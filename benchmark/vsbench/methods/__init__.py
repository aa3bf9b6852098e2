"""Loading and configuring methods, and identifying them.

A stored trial is reused if its key matches, which `code_hash.py` contributes to, and its
dependency manifest still holds.
"""
