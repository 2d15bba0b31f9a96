"""Shifts, or soft interventions: conditions in which a variable has parameters of its own."""
