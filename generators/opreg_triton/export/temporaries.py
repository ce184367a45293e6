"""Write a finished sum, or a value cast for its store, in the one statement that reads it."""

import re
from collections.abc import Collection

from opreg.emit.formatting import LINE_LENGTH
from opreg_triton.lines import words_in
from opreg_triton.walker import Kernel

# Each is one call, so it needs no parentheses.
_TEMPORARY = re.compile(
    r" *(?P<name>\w+) = (?P<value>tl\.sum\(running_[^()]*\)|_(saturated|narrow)\([^()]*\))"
)


def without_temporaries(kernel: Kernel, named: Collection[str]) -> Kernel:
    """As in `rough = tl.sum(running_sum, 1) / H`. What the formula has `named` keeps its variable."""
    body, words = list(kernel.body), words_in(kernel.body)
    for k in reversed(range(len(body) - 1)):
        found = _TEMPORARY.fullmatch(body[k])
        if not found or found["name"] in named or words.count(found["name"]) != 2:
            continue
        reader, count = re.subn(rf"(?<![\w.]){found['name']}\b", found["value"], body[k + 1])
        if count and not reader.lstrip().startswith("#") and len(reader) + 4 <= LINE_LENGTH:
            body[k : k + 2] = [reader]
    return kernel._replace(body=body)
