name: cast
summary: Convert to the dtype chosen at the call.
dtypes:
  T: [bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32]
  U: [bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
attrs:
  dtype: {type: dtype, sets: U}
outputs:
  y: U
semantics: y = cast(input, U)
oracle: y = input.to(dtype)
backward: [input]
