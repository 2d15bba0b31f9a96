"""A second look at the rows, which corrects the default score where its blocks do not fit.

The blocks can show a link that is only the unfitted remainder of a common cause, and they cannot
show parents that act as a product. Flexible regressions find both. What they find becomes a term
for a pair or a triple of variables in the score of a set, so Markov equivalent graphs still tie.
"""
