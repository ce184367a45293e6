"""The lines of an exported function that check one attribute."""

from collections.abc import Mapping

from opreg.runtime.dispatch import Attribute

NUMBER_TYPES = ("Integral", "Real")  # from `numbers`, so NumPy's scalars count too


def attribute_checks(attribute: Attribute, extents: Mapping[str, str]) -> list[str]:
    """Afterwards an int is Python's own, and None has given way to what kernels take for it."""
    name, lines = attribute.name, []
    if attribute.type in ("axis", "dtype"):
        return []
    if attribute.type == "bool" and not attribute.choices:
        lines += _refusal(name, f"{name} not in (False, True)", "TypeError", "True or False")
    elif attribute.choices:
        choices = list(attribute.choices)
        lines += _refusal(name, f"{name} not in {choices}", "ValueError", f"one of {choices}")
    else:
        lines += _number_checks(attribute, extents)
    if attribute.type == "int":
        lines.append(f"{name} = int({name})")
    if not attribute.may_be_none:
        return lines
    clash = f"math.isnan({name})" if attribute.type == "float" else f"{name} == {attribute.for_none}"
    message = f"{name} cannot be {{{name}}}, which kernels take for None"
    lines += [f"if {clash}:", f'    raise ValueError(f"{message}")']
    stand_in = "math.nan" if attribute.type == "float" else attribute.for_none
    return [f"if {name} is None:", f"    {name} = {stand_in}", "else:", *(f"    {line}" for line in lines)]


def _number_checks(attribute: Attribute, extents: Mapping[str, str]) -> list[str]:
    name = attribute.name
    low, high = (extents[end] if isinstance(end, str) else end for end in (attribute.min, attribute.max))
    kind, wanted = "Real", "a number"
    if attribute.type == "int":
        kind, wanted = "Integral", "an integer"
        low, high = -(2**31) if low is None else low, 2**31 - 1 if high is None else high
    wrong = f"not isinstance({name}, {kind})"
    if low is None and high is None:
        return _refusal(name, wrong, "TypeError", wanted)
    least, most = (f"{{{end}}}" if isinstance(end, str) else end for end in (low, high))
    if high is None:
        rule, span = f"{name} >= {low}", f"of at least {least}"
    elif low is None:
        rule, span = f"{name} <= {high}", f"of at most {most}"
    else:
        rule, span = f"{low} <= {name} <= {high}", f"from {least} to {most}"
    return _refusal(name, f"{wrong} or not {rule}", "ValueError", f"{wanted} {span}")


def _refusal(name: str, condition: str, error: str, wanted: str) -> list[str]:
    return [f"if {condition}:", f'    raise {error}(f"{name} is {{{name}!r}}, but must be {wanted}")']
