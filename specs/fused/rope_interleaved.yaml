name: rope_interleaved
summary: Rotary position embedding that pairs neighbours on the last axis.
source: torch_npu.npu_rotary_mul with rotary_mode="interleave"
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  x: T[..., (H, 2)]
  cos: T[...|1, (H, 2)]
  sin: T[...|1, (H, 2)]
outputs:
  y: T[..., (H, 2)]
semantics: |
  even, odd = unbind(x)
  y = x * cos + stack(-odd, even) * sin
oracle: |
  turned = torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2)
  y = x * cos + turned * sin
backward: [x, cos, sin]
