"""The wrappers that lay out the sampler's arrays for the compiled loops."""
