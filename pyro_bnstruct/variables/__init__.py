"""What a column is, and how its values are coded as numbers."""
