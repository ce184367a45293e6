name: group_norm
summary: Normalise each group of a sample's channels, then scale and shift each channel.
dtypes:
  - {T: [float16, bfloat16, float32], W: T}
  - {T: [float16, bfloat16], W: float32}
inputs:
  input: T[N, (num_groups, C), ...]
  weight: {type: "W[(num_groups, C)]", default: 1}
  bias: {type: "W[(num_groups, C)]", default: 0}
attrs:
  num_groups: {type: int, min: 1, after: input}
  eps: {type: float, default: 1e-5, min: 0}
outputs:
  y: T[N, (num_groups, C), ...]
semantics: |
  centred = input - mean(input, (C, ...))
  y = centred * rsqrt(mean(centred * centred, (C, ...)) + eps) * weight + bias
oracle: |
  groups = input.unflatten(1, (num_groups, -1))
  y = torch.nn.functional.layer_norm(groups, groups.shape[2:], eps=eps).flatten(1, 2).movedim(1, -1)
  y = (y * (1 if weight is None else weight) + (0 if bias is None else bias)).movedim(-1, 1)
backward: [input, weight, bias]
