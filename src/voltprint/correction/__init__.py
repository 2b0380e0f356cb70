"""Correct a utility's own model from its meters: connections, switches, taps and impedances."""
