"""A Pyro model that the user wrote, as the mechanism of a node."""
