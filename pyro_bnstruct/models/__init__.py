"""From graphs to conditional distributions, Pyro models and interventional queries."""
