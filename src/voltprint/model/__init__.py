"""Values that describe a grid."""
