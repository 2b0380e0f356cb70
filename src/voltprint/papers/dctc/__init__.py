"""Deep convolutional time-series clustering (DCTC), and the baselines that its paper compares it with.

The paper is "Topology Identification of Low-Voltage Distribution Network Based on Deep Convolutional Time-Series
Clustering", Energies 16(11), 4274, 2023, doi:10.3390/en16114274. Equations, tables and sections in this package are
numbered as they are there. Start at ``stages.assign``.
"""
