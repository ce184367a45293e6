"""Steps that take a whole number, made from an index, to a float without overflow."""

from opreg.functions.table import Function

FUNCTIONS = (
    # int32 arithmetic gives the low 32 bits exactly. The same arithmetic in floats tells the rest.
    Function(
        "_unwrapped(wrapped, estimate)",
        floats="return wrapped + 2**32 * round((estimate - wrapped) * 2.0**-32)",
    ),
    # By squaring, so that a power of two is exact. Past 255 only the parity of n still matters.
    Function(
        "_whole_power(x, n)",
        floats="""
            bits = minimum(abs(n), 254 + abs(n) - 2 * floor(abs(n) * 0.5))
            power = 1.0
            for step in range(8):
                rest = floor(bits * 0.5)
                power = where(2 * rest < bits, power * x, power)
                x = x * x
                bits = rest
            return where(n < 0, 1 / power, power)
        """,
    ),
)
