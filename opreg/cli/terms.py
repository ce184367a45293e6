"""The words that `opreg explain` uses, each defined below the paragraph in which it first appears."""

import re

_MEANINGS = {
    "program": "one way to compute the op; each call takes the one that suits its shapes",
    "step": "one loop nest of an op that needs several, with temporary tensors between them",
    "row": "the elements that one reduction goes over; `rows` counts such rows",
    "tile": "the block of elements that one turn of a loop covers, as BLOCK_SIZE does in Triton",
    "held": "a whole row fits in one tile, and is read once",
    "streamed": "one core loops along a row, a tile at a time",
    "split": "several cores each take a share of a long row, and a later launch combines their results",
    "partial": "one share's result, which waits in a temporary tensor",
    "recipe": "an exact substitute for an instruction that the backend lacks",
    "barrier": "a wait until the vector unit has finished what came before",
    "definition": "the function's formula in simpler ones, as docs/functions.md gives it",
    "UB": "the unified buffer, which is a vector core's own memory",
    "cube": "Ascend's matrix unit",
}


class Terms:
    def __init__(self) -> None:
        self._undefined = dict(_MEANINGS)

    def after(self, paragraph: list[str]) -> list[str]:
        """The paragraph, and then what its new terms mean."""
        text = "\n".join(paragraph)
        new = [term for term in self._undefined if re.search(rf"\b{term}s?\b", text)]
        return [*paragraph, *(f"  * {term}: {self._undefined.pop(term)}" for term in new)]
