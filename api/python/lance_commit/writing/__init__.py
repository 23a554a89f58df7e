"""Writes the files of a change, and commits it."""
