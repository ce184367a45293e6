name: adaptive_mean
summary: "`I`, `J` and `K` are at least the longest window along each axis."
dtypes: {T: [float16, bfloat16, float32]}
inputs: {x: "T[N, C, D, H, W]"}
attrs:
  depth: {type: int, min: 1}
  height: {type: int, min: 1}
  width: {type: int, min: 1}
  I: {type: int, min: 1}
  J: {type: int, min: 1}
  K: {type: int, min: 1}
outputs: {y: "T[N, C, depth, height, width]"}
semantics: |
  d = index(depth) * size(D) // depth
  h = index(height) * size(H) // height
  w = index(width) * size(W) // width
  d_count = ((index(depth) + 1) * size(D) + depth - 1) // depth - d
  h_count = ((index(height) + 1) * size(H) + height - 1) // height - h
  w_count = ((index(width) + 1) * size(W) + width - 1) // width - w
  columns = gather(x, W, w + index(K), where=index(K) < w_count)
  rows = gather(columns, H, h + index(J), where=index(J) < h_count)
  window = gather(rows, D, d + index(I), where=index(I) < d_count)
  y = sum(window, (I, J, K)) / (cast(d_count, float32) * h_count * w_count)
