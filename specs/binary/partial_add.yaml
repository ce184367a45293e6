name: partial_add
summary: Add b to a inside b's valid region, and copy a elsewhere.
dtypes:
  T: [int16, int32, float16, bfloat16, float32]
inputs:
  a: T[R, C]
  b:
    type: T[R, C]
    valid: [valid_rows, valid_cols]
attrs:
  valid_rows: {type: int}
  valid_cols: {type: int}
outputs:
  y: T[R, C]
semantics: y = where(valid(b), a + b, a)
oracle: |
  y = a.clone()
  y[:valid_rows, :valid_cols] += b[:valid_rows, :valid_cols]
backward: [a, b]
cases:
  - {a: [64, 64], b: [64, 64], valid_rows: 32, valid_cols: 32}
