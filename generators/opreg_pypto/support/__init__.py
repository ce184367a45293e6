"""The modules that `gen` copies beside the programs. They import nothing of opreg."""
