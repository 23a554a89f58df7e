"""Reads Parquet, CSV and JSON lines files as rows for a table."""
