"""Load files and frames as tables, and read their cells as text, numbers and times."""
