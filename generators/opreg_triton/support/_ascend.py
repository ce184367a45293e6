"""What a launch tells Ascend's compiler, and how to tell that a tile did not fit the unified buffer."""

from typing import Any

# The 950's compiler fails on a few kernels as it fuses their loops. Its older vectoriser takes those.
OLDER_VECTORISER = {"enable_auto_vectorize_v2": False}
# On a few kernels triton-ascend 3.2.0's adapter crashes in some runs, as its heap happens to lie.
ADAPTER_TRIES = 12


def launch_options(arch: str, double_buffered: bool = True, simt: bool = False) -> dict[str, Any]:
    if arch != "a5":
        return {"multibuffer": double_buffered}
    # triton-ascend 3.2.0 takes every chip for a 910B, and sets the other defaults by that.
    options = {"compile_on_910_95": True, "enable_select_analysis": True, "enable_auto_bind_sub_block": False}
    if simt:
        return {**options, "force_simt_only": True, "num_warps": 4}
    return {**options, "multibuffer": double_buffered}


def is_overflow(error: Exception) -> bool:
    """Triton raises one class for any failure of the compiler, with the compiler's words in it."""
    return any(f"{buffer} overflow" in str(error) for buffer in ("ub", "cbuf", "cc"))


def is_adapter_crash(message: str) -> bool:
    return "Stack dump" in message and "triton-adapter-opt" in message
