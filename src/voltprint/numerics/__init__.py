"""Array methods that know nothing of grids."""
