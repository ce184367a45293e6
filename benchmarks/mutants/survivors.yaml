# Each survivor of the default sample, under its verdict and reason. Both are model-labelled.
