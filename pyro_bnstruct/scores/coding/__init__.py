"""How scores see the columns of a table: each as a label in tables, or as a block of numbers."""
