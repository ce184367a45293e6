"""Time generated kernels beside their peers and a plain copy."""
