name: causal_conv1d
summary: Depthwise convolution over the last few steps, then SiLU.
source: causal_conv1d_ref in vllm-ascend, with activation="silu" and no initial state
dtypes:
  T: [float16, bfloat16, float32]
axes:
  L: {max: 1073741824}  # so that a step fits int32
  W: {max: 8}
inputs:
  x: T[B, C, L]
  weight: T[C, W]
  bias: {type: "T[C]", default: 0}
outputs:
  y: T[B, C, L]
semantics: |
  step = index(L) + index(W) - (size(W) - 1)
  y = silu(sum(gather(x, L, step, where=step >= 0) * weight, W) + bias)
oracle: |
  windows = torch.nn.functional.pad(x, (weight.shape[1] - 1, 0)).unfold(-1, weight.shape[1], 1)
  y = torch.nn.functional.silu((windows * weight[:, None]).sum(-1) + (0 if bias is None else bias[:, None]))
backward: [x, weight, bias]
