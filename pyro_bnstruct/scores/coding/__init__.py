"""How scores see the columns of a table.

A "label" is a categorical variable, which enters contingency tables and has a block of indicator
columns. A "number" is a numeric or ordinal variable, which has a block of real-valued columns.
"""
