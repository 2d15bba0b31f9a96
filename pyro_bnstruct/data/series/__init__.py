"""Rows in time: their calendar, their lagged values, and their trends and seasons."""
