"""Mechanisms, which are models of one node given its parents.

Each kind has its own file, and `registry` lists the kinds that a column may take.
"""
