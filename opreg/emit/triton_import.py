"""Take `triton` and `tl` from a project's own module, as vLLM does from `vllm.triton_utils`."""

import re

_IMPORTS = {
    "import triton\nimport triton.language as tl": "tl, triton",
    "import triton.language as tl": "tl",
    "import triton": "triton",
}


def with_triton_from(module: str | None, source: str) -> str:
    """`source` with its plain imports of the two redirected. Without a module it stays as it is."""
    if module is None:
        return source
    for statement, names in _IMPORTS.items():
        source = re.sub(f"^{re.escape(statement)}$", f"from {module} import {names}", source, flags=re.M)
    return source
