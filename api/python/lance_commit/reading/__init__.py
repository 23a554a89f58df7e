"""Opens a version of a table in Lance, and reads rows from it."""
