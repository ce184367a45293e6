"""What a formula says in place of what PyTorch, NumPy or Triton has."""

import ast

MODULES = ("torch", "F", "nn", "np", "numpy", "tl", "math", "jnp", "libdevice")
SYNONYMS = {"clip": "clamp", "power": "pow", "absolute": "abs", "swish": "silu", "expit": "sigmoid"}
SYNONYMS |= {"concat": "cat", "concatenate": "cat", "clamp_min": "maximum", "clamp_max": "minimum"}
CASTS = {"float": "float32", "half": "float16", "bfloat16": "bfloat16", "int": "int32", "long": "int64"}
CASTS |= {"bool": "bool"}
TRANSPOSING = ("t", "T", "mT", "transpose", "permute", "trans")
_EXPANDING = ("unsqueeze", "squeeze", "expand", "expand_as", "broadcast_to", "contiguous", "clone")
LINING_UP = (*_EXPANDING, *TRANSPOSING)

SLICES = (
    "there are no slices; declare halves as `T[..., (2, H)]` or pairs as `T[..., (H, 2)]`, and write "
    "`a, b = unbind(x)`; or segments as `T[..., A + B]`, with `a, b = split(x)`. "
    "To shift, write `gather(x, L, index(L) + 1)`"
)

# For the calls and statements that no rewriting of their line can mend.
CALLS = {
    **dict.fromkeys(
        ("view", "reshape", "flatten", "unflatten"),
        "there is no reshaping; a type splits an axis, as in `T[..., (G, D)]`, and an output's joins it",
    ),
    **dict.fromkeys(("chunk", "narrow"), SLICES),
    **dict.fromkeys(("sort", "argsort"), "sorting is not supported; `topk(x, H, k)` gives the k largest"),
    "prod": "products are not supported; for positive x, `exp(sum(log(x), H))`",
    "cumprod": "products are not supported; for positive x, `exp(cumsum(log(x), L))`",
    **dict.fromkeys(("take", "take_along_dim", "take_along_axis"), "write `gather(x, axis, index)`"),
    "index_put": "write `scatter(base, axis, index, value)`, or `scatter_add` to accumulate",
    "atomic_add": "write `scatter_add(base, axis, index, value)`",
    "scatter_reduce": "only `scatter_add` combines values; for the greatest in each bin, write "
    "`amax(where(ids == index(bins), x, -inf), N)`, where `bins` is an int attribute",
    "bincount": "write `scatter_add(0, bins, ids, 1)`, where `bins` is an int attribute",
    **dict.fromkeys(
        ("searchsorted", "bucketize"),
        "count the boundaries below each value, as in `sum(cast(ends < x, int32), R)`",
    ),
    "logcumsumexp": "there is no `logcumsumexp`; where `exp` stays in range, write `log(cumsum(exp(x), L))`",
    **dict.fromkeys(
        ("rand", "randn", "rand_like", "randn_like", "dropout"),
        "random numbers are not supported; pass them as an input",
    ),
    **dict.fromkeys(
        ("nonzero", "unique", "masked_select"), "shapes that depend on data are not supported; use `where`"
    ),
    **dict.fromkeys(
        ("zeros", "ones", "full", "full_like", "empty", "empty_like", "new_zeros", "new_ones"),
        "a number lines up with anything, so write just the number; for a mask, compare indices, "
        "as in `index(K) <= index(Q)`",
    ),
    **dict.fromkeys(
        ("repeat", "repeat_interleave", "tile"),
        "an output repeats its value along the axes that the value lacks; declare it as in `T[..., (H, 2)]`",
    ),
    **dict.fromkeys(
        ("load", "store", "program_id"),
        "a formula has no pointers or programs; an input's name is its value, and outputs are assigned",
    ),
    **dict.fromkeys(
        ("conv1d", "conv2d", "conv3d", "avg_pool2d", "max_pool2d", "unfold"),
        "a window is an axis to gather along, as in `sum(gather(x, L, index(Out) + index(K)) * weight, K)`, "
        "where `Out` is an int attribute",
    ),
    "einsum": "there is no `einsum`; the types name the axes, so write `dot(a, b, K)` or `sum(a * b, K)`",
    "norm": "there is no `norm`; write `sqrt(sum(x * x, H))`",
    "normalize": "there is no `normalize`; write `x / maximum(sqrt(sum(x * x, H)), 1e-12)`",
    "flip": "there is no `flip`; write `gather(x, H, size(H) - 1 - index(H))`",
    "roll": "there is no `roll`; write `gather(x, H, (index(H) - shift) % size(H))`",
    "pad": "there is no `pad`; write `y = cat(0, x)`, with the output `y: T[..., 1 + H]`",
    "one_hot": "there is no `one_hot`; write `cast(ids == cast(index(C), int64), float32)`",
    "outer": "there is no `outer`; with `a: T[M]` and `b: T[N]`, write `a * b`",
    "numel": "there is no `numel`; multiply sizes, as in `size(N) * size(H)`",
}
STATEMENTS: dict[type, str] = {
    ast.If: "a formula has no `if` statement; write `y = a if condition else b`",
    **dict.fromkeys(
        (ast.For, ast.While),
        "a formula has no loops; a reduction such as `sum(x, H)` or a scan goes along an axis",
    ),
    **dict.fromkeys((ast.Import, ast.ImportFrom), "a formula needs no imports; leave this line out"),
    ast.FunctionDef: "a formula defines no functions; make it a spec of its own, and call that by name",
}
