"""Moves through node orders, which carry graphs between modes that differ in many edges."""
