name: gated_mlp
summary: The gate and up projections of a Llama MLP, joined by SwiGLU. `linear` does the down projection.
source: Liger's fused MLP (liger_kernel/ops/mlp.py)
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  x: T[..., K]
  gate_weight: T[N, K]
  up_weight: T[N, K]
outputs:
  y: T[..., N]
semantics: |
  gate = dot(x, gate_weight, K)
  up = dot(x, up_weight, K)
  y = silu(gate) * up
oracle: |
  gate, up = (torch.nn.functional.linear(x, weight) for weight in (gate_weight, up_weight))
  y = torch.nn.functional.silu(gate) * up
backward: [x, gate_weight, up_weight]
