"""Modules that `gen` copies beside the kernels. They run there, without opreg."""
