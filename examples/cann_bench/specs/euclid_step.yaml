name: euclid_step
dtypes: {T: [int16, int32, int64]}
inputs: {a: T, b: T}
outputs: {divisor: T, rest: T}
semantics: |
  divisor = where(b == 0, a, b)
  rest = where(b == 0, 0, fmod(a, b))
