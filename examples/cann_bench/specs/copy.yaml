name: copy
summary: Any view, into a tensor of its own.
dtypes: {T: [float16, bfloat16, float32, uint8, int8, int16, int32, int64]}
inputs: {x: T}
outputs: {y: T}
semantics: y = x
