"""The kernels of an op that has steps: one loop nest for each, over the axes of the spec."""
