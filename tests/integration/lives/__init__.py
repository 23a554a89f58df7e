"""What users do with a table, as generators of (step, what the client then sees)."""
