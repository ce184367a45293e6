"""Kernels for the steps that have a `dot`, which run on the cube cores, or on CUDA's tensor cores."""
