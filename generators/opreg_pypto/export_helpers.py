"""Functions that an exported file gets if its steps call them."""

import torch


def write_back(values: torch.Tensor, target: torch.Tensor) -> None:
    """The kernel wrote to a copy, unless the target's elements were in its order."""
    if values.data_ptr() != target.data_ptr():
        target.copy_(values.reshape(target.shape))


def with_a_row(table: torch.Tensor) -> torch.Tensor:
    """No index into an empty table is in range, but the kernel still reads the first row."""
    return table if table.numel() else table.new_zeros([max(extent, 1) for extent in table.shape])
