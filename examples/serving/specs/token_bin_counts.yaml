name: token_bin_counts
summary: Count each sequence's tokens that lie in this rank's part of the vocabulary.
inputs:
  tokens: int64[N, L]
attrs:
  vocab_size: {type: int, min: 1}
  tp_rank: {type: int, default: 0, min: 0}
outputs:
  counts: int32[N, vocab_size]
  mask: bool[N, vocab_size]
semantics: |
  own = tokens - tp_rank * vocab_size
  zeros = 0 * index(N)  # one histogram for each sequence
  counts = scatter_add(zeros, vocab_size, own, 1, where=(own >= 0) & (own < vocab_size))
  mask = counts > 0
