name: ban_bad_words
summary: Set to -inf the last token of each bad word whose other tokens end the text so far.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  logits: T[N, V]
  expanded_idx_mapping: int32[N]
  bad_word_token_ids: int32[R, J]
  bad_word_offsets: int32[R, W]
  num_bad_words: int32[R]
  all_token_ids: int32[R, L]
  prompt_len: int32[R]
  total_len: int32[R]
  input_ids: int32[N]
  expanded_local_pos: int32[N]
attrs:
  max_num_bad_words: {type: int, min: 0}
outputs:
  banned: {updates: logits}
semantics: |
  request = expanded_idx_mapping
  word = index(max_num_bad_words)
  is_word = word < num_bad_words[request]
  start = gather(bad_word_offsets[request], W, word, where=is_word)
  last = gather(bad_word_offsets[request], W, word + 1, where=is_word) - 1
  length = total_len[request] + expanded_local_pos
  fits = is_word & (last - start <= length - prompt_len[request])
  counts = fits & (start <= index(J)) & (index(J) < last)
  back = last - index(J)
  is_draft = back <= expanded_local_pos
  draft = gather(input_ids, N, index(N) + 1 - back, where=counts & is_draft)
  known = gather(all_token_ids[request], L, length - back, where=counts & ~is_draft)
  differs = any(counts & (where(is_draft, draft, known) != bad_word_token_ids[request]), J)
  token = gather(bad_word_token_ids[request], J, last, where=fits)
  banned = scatter(logits, V, token, -inf, where=fits & ~differs)
