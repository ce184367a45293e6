name: nan_to_num
summary: Replace NaN and the infinities with numbers.
dtypes:
  T: [bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
  nan: {type: T, default: 0}
  posinf: {type: T, default: highest}
  neginf: {type: T, default: lowest}
outputs:
  y: T
semantics: |
  bounded = where(isinf(input), where(input > 0, posinf, neginf), input)
  y = where(isnan(input), nan, bounded)
# PyTorch takes only numbers as replacements, and its defaults depend on the narrow dtype.
oracle: |
  y = torch.nan_to_num(input.to(T)).to(input.dtype)
  for found, given in ((input.isnan(), nan), (input.isposinf(), posinf), (input.isneginf(), neginf)):
      y = y if given is None else torch.where(found, given, y)
backward: [input, nan, posinf, neginf]
