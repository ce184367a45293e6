name: clamp
summary: Limit to the range from min to max. Where they cross, max wins.
dtypes:
  T: [uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
  min: {type: T, default: -.inf}
  max: {type: T, default: .inf}
outputs:
  y: T
semantics: y = clamp(input, min, max)
oracle: |
  low, high = min, max
  if input.requires_grad:  # a bound that is left out is infinite, which shows where the other is too
      low = torch.full_like(input, -math.inf) if min is None else min
      high = torch.full_like(input, math.inf) if max is None else max
  y = input if low is None and high is None else torch.clamp(input, low, high)
backward: [input, min, max]
