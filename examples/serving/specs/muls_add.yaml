name: muls_add
summary: Scale one tensor and add another.
dtypes:
  T: [float16, bfloat16, float32]
inputs: {x: T, y: T}
attrs: {scale: float}
outputs: {total: T}
semantics: total = x * scale + y
