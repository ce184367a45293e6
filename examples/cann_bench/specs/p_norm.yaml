name: p_norm
summary: The norm of a whole tensor. The orders that need no power have kernels of their own.
dtypes: {T: [float16, bfloat16, float32]}
inputs: {x: "T[...]"}
attrs:
  p: {type: float}
  order: {choices: [other, zero, one, two, highest, lowest]}
outputs: {y: "T[]"}
semantics: |
  a = abs(x)
  term = cast(x != 0, float32) if order == "zero" else a if order == "one" else a * a if order == "two" else a ** p
  total = amax(a, ...) if order == "highest" else amin(a, ...) if order == "lowest" else sum(term, ...)
  y = sqrt(total) if order == "two" else total ** (1 / p) if order == "other" else total
