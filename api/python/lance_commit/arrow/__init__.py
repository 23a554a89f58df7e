"""Arrow types and values. Nothing here knows the daemon."""
