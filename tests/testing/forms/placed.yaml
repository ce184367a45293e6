name: placed
inputs: {x: "float32[..., A@dim]", index: "int64[..., M@dim]", source: "float32[..., M@dim]"}
attrs: {dim: {type: axis, default: -1}}
outputs: {taken: "float32[..., M@dim]", added: "float32[..., A@dim]"}
semantics: |
  taken = gather(x, A, index)
  added = scatter_add(x, A, index, source)
oracle: taken, added = x.gather(dim, index), x.scatter_add(dim, index, source)
