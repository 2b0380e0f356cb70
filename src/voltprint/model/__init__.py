"""Values that pass between the other packages."""
