"""Round a positive count to a power of two, as the size of a tile must be."""


def power_at_least(count: int) -> int:
    return 1 << (count - 1).bit_length()


def power_at_most(count: int) -> int:
    return 1 << count.bit_length() >> 1
