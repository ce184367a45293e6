name: scaled_masked_softmax
summary: Softmax over the last axis of scaled attention scores, with -10000 where the mask is true.
source: torch_npu.npu_scaled_masked_softmax, whose tests give the value -10000
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  x: T[..., K]
  mask: bool[...|1, K]
attrs:
  scale: {type: float, default: 1.0}
outputs:
  y: T[..., K]
semantics: |
  scores = where(mask, -10000, x * scale)
  e = exp(scores - amax(scores, K))
  y = e / sum(e, K)
oracle: y = torch.softmax((x * scale).masked_fill(mask, -10000), -1)
backward: [x]
