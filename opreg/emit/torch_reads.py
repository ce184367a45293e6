"""Write what an exported function reads from one tensor as one statement: `M, K = a.shape`."""

import re
from collections.abc import Sequence
from itertools import groupby

_READ = re.compile(r"\w+ = (\w+)\.(?:device|dtype|shape\[[-\d:]+\](?: // \w+)?)")


def with_reads_joined(lines: Sequence[str]) -> list[str]:
    joined: list[str] = []
    for tensor, run in groupby(lines, _tensor_read_by):
        if tensor is None:
            joined += run
            continue
        names, values = zip(*(line.split(" = ") for line in run), strict=True)
        is_whole_shape = f"if {tensor}.ndim != {len(values)}:" in joined and values == tuple(
            f"{tensor}.shape[{k}]" for k in range(len(values))
        )
        value = f"{tensor}.shape" if is_whole_shape and len(values) > 1 else ", ".join(values)
        joined.append(f"{', '.join(names)} = {value}")
    return joined


def _tensor_read_by(line: str) -> str | None:
    read = _READ.fullmatch(line)
    return read[1] if read else None
