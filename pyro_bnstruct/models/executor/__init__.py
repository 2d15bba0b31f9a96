"""Answers requests about an ensemble: by sums where all is labelled, and else by weighted rows."""
