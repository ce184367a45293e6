name: lookup
dtypes: {T: [float32, int32]}
inputs: {ids: "int64[...]", table: "T[V, D]"}
outputs: {y: "T[..., D]"}
semantics: y = table[ids]
oracle: y = table[ids]
