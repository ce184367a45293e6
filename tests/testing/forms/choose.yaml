name: choose
inputs: {x: "float32[N, (G, M)]"}
attrs: {G: {type: int, min: 1}, k: {type: int, min: 1}}
outputs: {values: "float32[N, k]", indices: "int64[N, k]"}
semantics: values, indices = topk(x, (G, M), k)
oracle: values, indices = (t[:, :k] for t in x.sort(dim=-1, descending=True, stable=True))
