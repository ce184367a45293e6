name: logsumexp
summary: log(sum(exp(input))) along an axis, without overflow on the way.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
attrs:
  dim: {type: axis}
  keepdim: {type: bool, default: false}
outputs:
  y: T
semantics: y = logsumexp(input, dim, keepdim)
oracle: y = torch.logsumexp(input, dim, keepdim)
backward: [input]
