"""Tell what the interpreter lacks from what a kernel does wrong."""

from opreg.errors import Unsupported


class InterpreterGap(Unsupported):
    """The kernel uses something that the interpreter lacks. This says nothing about the kernel."""

    @classmethod
    def of(cls, feature: str) -> "InterpreterGap":
        return cls(f"Triton's interpreter lacks {feature}")


def gap_behind(error: BaseException) -> InterpreterGap | None:
    """The interpreter wraps an error anew for each helper that it passes through."""
    while error.__cause__ and not isinstance(error, InterpreterGap):
        error = error.__cause__
    if isinstance(error, InterpreterGap):
        return error
    # The second is a builder's method that has not kept up with the language that calls it.
    if isinstance(error, NotImplementedError) or (
        isinstance(error, TypeError) and "InterpreterBuilder." in str(error)
    ):
        return InterpreterGap.of(f"something that this kernel uses ({error})")
    return None
