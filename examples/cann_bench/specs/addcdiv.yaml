name: addcdiv
dtypes: {T: [float16, bfloat16, float32]}
inputs: {x: T, numerator: T, denominator: T}
attrs: {value: float}
outputs: {y: T}
semantics: y = x + numerator / denominator * value
