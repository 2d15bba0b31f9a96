"""Conditions in which a variable has parameters of its own."""
