"""From tables of labels to coded rows with an intervention mask."""
