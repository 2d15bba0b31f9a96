"""Graphs: one at a time, and many drawn from a posterior."""
