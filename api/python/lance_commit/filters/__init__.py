"""Filters as SQL and Substrait. Nothing here reads a table."""
