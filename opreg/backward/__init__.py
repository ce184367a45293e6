"""Reverse mode. A spec's formula is traced and differentiated, and the result is written as ordinary specs.

tracing -> reverse (algebra, transposes) -> saving -> printing -> specs -> derive
"""
