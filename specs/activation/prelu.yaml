name: prelu
summary: Leaky ReLU with a learned slope for each channel, or one for all.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  x: T[N, C, ...]
  weight: T[C|1]
outputs:
  y: T[N, C, ...]
semantics: y = where(x >= 0, x, weight * x)
# PyTorch multiplies at zero too, which shows when a weight is infinite.
oracle: y = torch.where(x == 0, x, torch.nn.functional.prelu(x, weight))
backward: [x, weight]
tiling:
  pypto: {view: [32, 32], tile: [32, 32]}
cases:
  - {x: [72, 71], weight: [71]}
