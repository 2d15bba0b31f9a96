"""Single DAGs, their equivalence classes, and batches of DAGs drawn from a posterior."""
