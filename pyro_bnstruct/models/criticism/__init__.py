"""Model criticism: predictive checks of whether the mechanisms can have produced the data."""
