name: gated_layer_norm
summary: A layer norm or an RMS norm of each group of channels, with the gate silu(z) applied after it or before.
source: layer_norm_fwd_npu in vllm-ascend's layernorm_gated.py
dtypes:
  - {T: [float16, bfloat16, float32], W: T}
  - {T: [float16, bfloat16], W: float32}
inputs:
  x: T[..., (groups, H)]
  z: T[..., (groups, H)]
  weight: W[(groups, H)]
  bias: {type: "W[(groups, H)]", default: 0}
attrs:
  eps: {type: float, default: 1e-5, min: 0}
  groups: {type: int, default: 1, min: 1}
  norm_before_gate: {type: bool, default: true}
  norm: {choices: [layer, rms], default: layer}
outputs:
  y: T[..., (groups, H)]
semantics: |
  gate = silu(z)
  gated = where(norm_before_gate, x, x * gate)
  normed = layer_norm(gated, weight, bias, eps) if norm == "layer" else rms_norm(gated, weight, eps) + bias
  y = where(norm_before_gate, normed * gate, normed)
oracle: |
  F = torch.nn.functional
  gated = (x if norm_before_gate else x * F.silu(z)).unflatten(-1, (groups, -1))
  normed = (F.layer_norm if norm == "layer" else F.rms_norm)(gated, gated.shape[-1:], eps=eps).flatten(-2)
  y = (normed * weight + (0 if bias is None else bias)) * (F.silu(z) if norm_before_gate else 1)
backward: [x, z, weight, bias]
