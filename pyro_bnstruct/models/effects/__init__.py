"""The difference between two interventions, by covariate adjustment or through the network."""
