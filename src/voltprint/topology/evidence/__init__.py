"""The terms of the score, one module for each kind of evidence."""
