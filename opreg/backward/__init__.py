"""Reverse mode. A spec's formula is traced and differentiated, and the result is written as ordinary specs.

    tracing -> reverse -> shared_sums -> saving -> printing -> specs

`differentiation` runs the first four, and `derive` says which ops there are. `reverse` takes the gradients
of forms from `transposes` and `shifts`, passes over idle `peaks`, and tidies through `terms` and `algebra`.
"""
