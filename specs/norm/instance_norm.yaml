name: instance_norm
summary: Normalise each channel of each sample by its own mean and variance, then scale and shift it.
dtypes:
  - {T: [float16, bfloat16, float32], W: T}
  - {T: [float16, bfloat16], W: float32}
inputs:
  input: T[N, C, ...]
  weight: {type: "W[C]", default: 1}
  bias: {type: "W[C]", default: 0}
attrs:
  eps: {type: float, default: 1e-5, min: 0}
outputs:
  y: T[N, C, ...]
semantics: y = layer_norm(input, weight, bias, eps, H=...)
oracle: |
  y = torch.nn.functional.layer_norm(input[..., None], (*input.shape[2:], 1), eps=eps)[..., 0].movedim(1, -1)
  y = (y * (1 if weight is None else weight) + (0 if bias is None else bias)).movedim(-1, 1)
backward: [input, weight, bias]
