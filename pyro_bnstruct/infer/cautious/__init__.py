"""Cautious directions: a second stage that caps what observation alone says about an arrow.

On real tables, a small misfit or a hidden cause fakes colliders, with evidence that grows with the
rows. So the textbook posterior supplies only the links. Node orders are then drawn under weights in
which a collider has the evidence of a few dozen rows, and each node's parents are drawn among its
predecessors under the real score.
"""
