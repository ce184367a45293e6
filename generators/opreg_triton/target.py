"""What Triton can do, on Ascend and on CUDA alike. It can do everything, so no dtype is refused."""

from opreg.dtypes import DType
from opreg.functions import FUNCTIONS, primitives
from opreg.ir import SCANS
from opreg.lower import Target

# Kernels compute in these alone. On the 910B, narrower integers take more buffer than int32, or scalar loops.
CARRIERS: dict[DType, DType] = {"uint8": "int32", "int8": "int32", "int16": "int32"}
COMPUTED = ("bool", "int32", "int64", "float32")

# Written by hand in the template of `_functions.py`, for every dtype unless the name has one.
_ONE_PATH = ("neg", "copysign", "quotient", "maximum", "minimum", "exp", "pow_int64")
_COMPARING = ("less", "at_most", "wide_less", "wide_at_most", "wide_equal", "wide_unequal")
_GUARDED = ("unfused_mul", "unfused_div", "divide", "choose", "fetched", "rounded", "tied", *_COMPARING)
# These choose for each tile between a cheap path and one that is right for every input. Floats only.
_TWO_PATHS = ("sin", "cos", "tan", "fmod")
_PATHS = ("_near_sin", "_near_cos", "_near_tan", "_near_fmod", "_far_fmod")
HANDWRITTEN = (*_ONE_PATH, *_GUARDED, *_TWO_PATHS)

# Written there once from their definitions. The 910B's own tanh, erf, atan2 and pow are wrong at NaN,
# infinities or zeros, and its libdevice has moved between releases, so Ascend uses no libdevice at all.
_INLINE = {"isnan", *_ONE_PATH, *_GUARDED, *(function.name for function in primitives.FUNCTIONS)}
HELPERS = {
    (name, dtype): name if dtype == "float32" else f"{name}_{dtype}"
    for name, function in FUNCTIONS.items()
    for dtype, value in (("float32", function.real), ("int32", function.integer), ("int64", function.integer))
    if value and name not in _INLINE
}
HELPERS |= {(name, "float32"): name.removeprefix("_") for name in _PATHS}

# The helpers that CUDA takes from libdevice, with its name for each and its greatest error in ULP, from
# "Mathematical Functions" in the CUDA C++ Programming Guide. The others that it has are slower than ours,
# except `pow`, which errs by more than 10 ULP at 0.743763 ** 222.74557.
LIBDEVICE = {
    name: ({"round": "rint"}.get(name, name), ulps)
    for ulps, names in {
        0: "ceil trunc round fmod",
        1: "log2 log1p",
        2: "exp2 log10 rsqrt sin cos asin acos cosh tanh",
        3: "atanh hypot",
        4: "tan erfc",
    }.items()
    for name in names.split()
    if ulps <= FUNCTIONS[name].ulps
}

TRITON = Target(
    "triton",
    native={
        **{name: [dtype for dtype in COMPUTED if (name, dtype) in HELPERS] for name, _ in HELPERS},
        **dict.fromkeys(_INLINE - {"isnan"}, COMPUTED),
        **dict.fromkeys(SCANS, COMPUTED),
        "wrap": ("int32",),
        "dot": ("float16", "bfloat16", "float32", "int8"),
    },
    carriers=CARRIERS,
)
