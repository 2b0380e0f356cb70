"""The impedances of MV feeders and LV cables, from voltages and powers."""
