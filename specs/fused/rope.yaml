name: rope
summary: Rotary position embedding that pairs the two halves of the last axis, as in Llama.
source: torch_npu.npu_rotary_mul with rotary_mode="half"
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  x: T[..., (2, H)]
  cos: T[...|1, (2, H)]
  sin: T[...|1, (2, H)]
outputs:
  y: T[..., (2, H)]
semantics: |
  low, high = unbind(x)
  y = x * cos + stack(-high, low) * sin
oracle: |
  low, high = x.chunk(2, -1)
  y = x * cos + torch.cat((-high, low), -1) * sin
backward: [x, cos, sin]
