"""The parameter-identification paper's solvers."""
