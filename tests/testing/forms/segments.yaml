name: segments
inputs: {x: "float32[N, (2, R) + Rest]", angle: "float32[R]"}
outputs: {y: "float32[N, Rest + (R, 2)]", columns: "float32[Rest]"}
semantics: |
  turning, rest = split(x)
  low, high = unbind(turning)
  y = cat(rest, stack(high * angle, low))
  columns = sum(rest, N)
oracle: |
  low, high, rest = x.split((len(angle), len(angle), x.shape[1] - 2 * len(angle)), 1)
  y, columns = torch.cat((rest, torch.stack((high * angle, low), -1).flatten(1)), 1), rest.sum(0)
