"""The default score, for any mix of columns."""
