"""Plant single faults in generated kernels, and count how many their generated tests catch."""
