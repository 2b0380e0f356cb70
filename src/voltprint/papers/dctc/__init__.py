"""Deep convolutional time-series clustering (DCTC), and the baselines that its paper compares it with."""
