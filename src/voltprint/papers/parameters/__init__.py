"""The parameter-identification paper's method, with its three solvers.

The paper is "A Data Preprocessing Based on Cluster and Testing of Parameter Identification Method in Power Distribution
Network", Energies 15(21), 8007, 2022, doi:10.3390/en15218007. Equations in this package are numbered as they are there.
Start at ``calibration.calibrate_as_published``.
"""
