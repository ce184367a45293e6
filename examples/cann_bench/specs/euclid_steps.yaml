name: euclid_steps
summary: Eight steps of Euclid's algorithm. A formula has no loops, so the caller repeats it.
dtypes: {T: [int16, int32, int64]}
inputs: {a: T, b: T}
outputs: {divisor: T, rest: T}
semantics: |
  a1, b1 = euclid_step(a, b)
  a2, b2 = euclid_step(a1, b1)
  a3, b3 = euclid_step(a2, b2)
  a4, b4 = euclid_step(a3, b3)
  a5, b5 = euclid_step(a4, b4)
  a6, b6 = euclid_step(a5, b5)
  a7, b7 = euclid_step(a6, b6)
  a8, rest = euclid_step(a7, b7)
  divisor = abs(a8)
