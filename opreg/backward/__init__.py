"""Reverse mode. A spec's formula is traced and differentiated, and the result is written as ordinary specs.

    tracing -> reverse, with algebra and transposes -> saving -> printing -> specs

`differentiation` runs the first three, and `derive` says which ops there are.
"""
