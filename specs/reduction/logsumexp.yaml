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
oracle: |
  # Without a shift, autograd gives each of several huge, equal elements the whole gradient.
  shift = torch.logsumexp(input, dim, True).detach().nan_to_num(0, 0, 0)
  rest = torch.logsumexp(input - shift, dim, keepdim)
  y = rest + shift.reshape(rest.shape)
backward: [input]
