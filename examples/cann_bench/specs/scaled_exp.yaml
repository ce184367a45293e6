name: scaled_exp
summary: A power of any base, given as its logarithm.
dtypes: {T: [float16, bfloat16, float32]}
inputs: {x: T}
attrs: {scale: float, shift: float, log_base: float}
outputs: {y: T}
semantics: y = exp((scale * x + shift) * log_base)
