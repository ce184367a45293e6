"""Activations. They have no value of their own, so their bounds follow from those of their parts."""

from opreg.functions.table import Function

_RELU = "return where(x < 0, 0, x)"

FUNCTIONS = (
    Function("relu(x)", floats=_RELU, integers=_RELU),
    Function("leaky_relu(x, negative_slope=0.01)", floats="return where(x > 0, x, x * negative_slope)"),
    Function("elu(x, alpha=1.0)", floats="return where(x > 0, x, alpha * expm1(x))"),
    Function("sigmoid(x)", floats="return 1 / (1 + exp(-x))"),
    Function("silu(x)", floats="return x / (1 + exp(-x))"),
    Function("gelu(x)", floats="return 0.5 * x * (1 + erf(x * 0.5**0.5))"),
    Function(
        "gelu_tanh(x)",
        floats="return 0.5 * x * (1 + tanh((2 / pi) ** 0.5 * x * (1 + 0.044715 * (x * x))))",
    ),
    Function(
        "softplus(x, beta=1.0, threshold=20.0)",
        floats="return where(x * beta > threshold, x, log1p(exp(x * beta)) / beta)",
    ),
    Function(
        "mish(x)",
        # tanh(log(1 + e)), multiplied out.
        floats="""
            e = exp(x)
            n = e * (e + 2)
            return where(x > 20, x, x * (n / (n + 2)))
        """,
    ),
    Function("hardsigmoid(x)", floats="return clamp(x + 3, 0, 6) / 6"),
    Function("hardswish(x)", floats="return x * hardsigmoid(x)"),
    Function("softsign(x)", floats="return x / (1 + abs(x))"),
)
