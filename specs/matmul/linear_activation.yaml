name: linear_activation
summary: A fully connected layer and its activation, with no rounding between them.
source: torch._addmm_activation, which has relu and gelu
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T[..., K]
  weight: T[N, K]
  bias: {type: "T[N]", default: 0}
attrs:
  activation: {choices: [gelu, relu, silu], default: gelu}
outputs:
  y: T[..., N]
semantics: |
  hidden = dot(input, weight, K) + bias
  y = gelu(hidden) if activation == "gelu" else relu(hidden) if activation == "relu" else silu(hidden)
oracle: y = getattr(torch.nn.functional, activation)(torch.nn.functional.linear(input, weight, bias))
backward: [input, weight, bias]
