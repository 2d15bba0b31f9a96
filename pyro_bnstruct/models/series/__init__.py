"""A dynamic network run over steps: forecasts, effects by horizon, and its Pyro program."""
