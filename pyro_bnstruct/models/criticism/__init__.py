"""Whether the mechanisms can have produced the rows."""
