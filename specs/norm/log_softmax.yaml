name: log_softmax
summary: Logarithm of the softmax along an axis.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  x: T
attrs:
  dim: {type: axis, default: -1}
outputs:
  y: T
semantics: |
  shifted = x - amax(x, dim)
  y = shifted - log(sum(exp(shifted), dim))
oracle: y = torch.log_softmax(x, dim)
backward: [x]
