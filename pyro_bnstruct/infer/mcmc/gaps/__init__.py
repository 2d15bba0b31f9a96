"""Missing cells, which each chain samples together with its graph."""
