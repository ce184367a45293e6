name: histogram
inputs:
  ids: {type: "int32[N]", range: [0, bins], sorted: true}
attrs: {bins: int}
outputs: {counts: "int32[bins]"}
semantics: counts = scatter_add(0, bins, ids, 1)
oracle: counts = torch.bincount(ids, minlength=bins).int()
