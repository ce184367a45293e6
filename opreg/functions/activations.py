"""Activations. They have no value of their own, so their bounds follow from those of their parts."""

from opreg.functions.table import Function

_RELU = "return where(x < 0, 0, x)"

_GELU_SLOPE = """
    cdf = 0.5 * (1 + erf(x * 0.5**0.5))
    pdf = exp(-0.5 * x * x) * (2 * pi) ** -0.5
    return grad * (cdf + x * pdf)
"""
_GELU_TANH_SLOPE = """
    t = tanh((2 / pi) ** 0.5 * x * (1 + 0.044715 * (x * x)))
    inner_slope = (2 / pi) ** 0.5 * (1 + 3 * 0.044715 * (x * x))
    return grad * (0.5 * (1 + t + x * (1 - t * t) * inner_slope))
"""
_MISH_SLOPE = """
    t = tanh(softplus(x))
    return grad * (t + x * sigmoid(x) * (1 - t * t))
"""

FUNCTIONS = (
    Function("relu(x)", floats=_RELU, integers=_RELU, derivatives=("where(x <= 0, 0, grad)",)),
    Function(
        "leaky_relu(x, negative_slope=0.01)",
        floats="return where(x > 0, x, x * negative_slope)",
        derivatives=("where(x > 0, grad, grad * negative_slope)", "where(x > 0, 0, grad * x)"),
    ),
    Function(
        "elu(x, alpha=1.0)",
        floats="return where(x > 0, x, alpha * expm1(x))",
        derivatives=("where(x <= 0, grad * alpha * exp(x), grad)", "where(x > 0, 0, grad * expm1(x))"),
    ),
    Function("sigmoid(x)", floats="return 1 / (1 + exp(-x))", derivatives=("grad * (1 - result) * result",)),
    Function(
        "silu(x)",
        floats="return x / (1 + exp(-x))",
        derivatives=("grad * sigmoid(x) * (1 + x * (1 - sigmoid(x)))",),
    ),
    Function("gelu(x)", floats="return 0.5 * x * (1 + erf(x * 0.5**0.5))", derivatives=(_GELU_SLOPE,)),
    Function(
        "gelu_tanh(x)",
        floats="return 0.5 * x * (1 + tanh((2 / pi) ** 0.5 * x * (1 + 0.044715 * (x * x))))",
        derivatives=(_GELU_TANH_SLOPE,),
    ),
    Function(
        "softplus(x, beta=1.0, threshold=20.0)",
        floats="return where(x * beta > threshold, x, log1p(exp(x * beta)) / beta)",
        derivatives=(
            "where(x * beta > threshold, grad, grad * sigmoid(x * beta))",
            "where(x * beta > threshold, 0, grad * (x * sigmoid(x * beta) - result) / beta)",
            "0",
        ),
    ),
    Function(
        "mish(x)",
        # tanh(log(1 + e)), multiplied out.
        floats="""
            e = exp(x)
            n = e * (e + 2)
            return where(x > 20, x, x * (n / (n + 2)))
        """,
        derivatives=(_MISH_SLOPE,),
    ),
    Function(
        "hardsigmoid(x)",
        floats="return clamp(x + 3, 0, 6) / 6",
        derivatives=("where((x > -3) & (x < 3), grad / 6, 0)",),
    ),
    Function(
        "hardswish(x)",
        floats="return x * hardsigmoid(x)",
        derivatives=("where(x <= -3, 0, where(x < 3, grad * (x / 3 + 0.5), grad))",),
    ),
    Function(
        "softsign(x)", floats="return x / (1 + abs(x))", derivatives=("grad / (1 + abs(x)) / (1 + abs(x))",)
    ),
)
