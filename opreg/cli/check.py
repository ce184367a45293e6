import sys

from opreg.backend import backend_names
from opreg.cli import common
from opreg.errors import SpecError
from opreg.settings import load_settings
from opreg.spec.advice import hidden_matmuls, stored_scores


def check(ops: common.OpsArgument = None, specs: common.SpecsOption = None) -> None:
    """Validate specs, and warn of formulas that are slow or ill-conditioned. Writes nothing."""
    from opreg.verify.conditioning import ill_conditioned

    load_settings(backend_names())  # a fault in pyproject.toml would stop `gen`
    selection = common.select(ops, specs)
    invalid = 0
    for op in common.progress(selection.ops, "Probing formulas"):
        try:
            op.backward  # noqa: B018 - deriving it finds its faults
        except SpecError as error:
            selection.problems.extend(error.problems)
            invalid += 1
        for warning in (*hidden_matmuls(op), *stored_scores(op), *ill_conditioned(op)):
            print(f"warning: {op.name}: {warning}", file=sys.stderr)
    print(f"{len(selection.ops) - invalid} valid")
    selection.raise_problems()
