"""Leave the test of a dtype to `_check`, in an exported function that calls that anyway."""

import re
from collections.abc import Sequence

_AMONG = r"if (?P=variable) not in (?P<dtypes>\[.*\]):\n    raise .*\n"
_OF_FIRST = re.compile(
    r"^if not isinstance\((?P<tensor>\w+), torch.Tensor\):\n    raise .*\n"
    rf"(?P<reading>\w+, (?P<variable>\w+) = (?P=tensor).device, (?P=tensor).dtype\n){_AMONG}",
    re.MULTILINE,
)
_OF_OTHER = re.compile(
    rf'^(?P<variable>\w+) = getattr\((?P<tensor>\w+), "dtype", "no tensor"\)\n{_AMONG}', re.MULTILINE
)


def with_dtype_tests_folded(lines: Sequence[str]) -> list[str]:
    text = "".join(f"{line}\n" for line in lines)
    if "_check(" in text:
        text = _OF_FIRST.sub(r'_check("\g<tensor>", \g<tensor>, \g<dtypes>)\n\g<reading>', text)
    for test in reversed(list(_OF_OTHER.finditer(text))):
        text = text[: test.start()] + _put_off(test, text[test.end() :])
    return text.splitlines()


def without_unread_dtypes(body: Sequence[str]) -> list[str]:
    """Once its test is folded, a whole function may have no use for a dtype's variable."""
    words, lines = re.findall(r"(?<![\w.])\w+", "\n".join(body)), []
    for line in body:
        if (alone := re.fullmatch(r"(\w+) = \w+\.dtype", line)) and words.count(alone[1]) == 1:
            continue
        beside = re.fullmatch(r"(\w+), (\w+) = (\w+\.device), \w+\.dtype", line)
        lines.append(f"{beside[1]} = {beside[3]}" if beside and words.count(beside[2]) == 1 else line)
    return lines


def _put_off(test: re.Match[str], following: str) -> str:
    """The test joins the tensor's own check, if nothing before that needs the tensor or its dtype."""
    variable, tensor = test["variable"], test["tensor"]
    needing = re.search(rf"^.*\b({variable}|{tensor})\b.*\n", following, re.MULTILINE)
    if not needing or not needing[0].startswith(f'_check("{tensor}", {tensor}, [{variable}]'):
        return test[0] + following
    check = needing[0].replace(f"[{variable}]", test["dtypes"], 1)
    return f"{following[: needing.start()]}{check}{variable} = {tensor}.dtype\n{following[needing.end() :]}"
