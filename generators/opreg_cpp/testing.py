"""What a gtest's fixture needs to launch a case."""

from opreg.runtime.dispatch import kept_and_reduced
from opreg.testing import Case
from opreg.testing.gtest.data import Argument


def arguments(case: Case) -> dict[str, Argument]:
    plan = case.plan
    kept, reduced = kept_and_reduced(case.op.signature, plan)
    fields: dict[str, Argument] = {
        "dtypes": list(plan.dtypes.values()),
        "kept": [run.extent for run in kept],
        "reduced": [run.extent for run in reduced],
    }
    fields |= {
        f"scalar.{name}": value for name, value in plan.scalars.items() if isinstance(value, int | float)
    }
    for name, port in plan.ports.items():
        fields[f"port.{name}.kept"] = [run.strides[name] for run in kept]
        fields[f"port.{name}.reduced"] = [run.strides[name] for run in reduced]
        if port.tensor:
            fields |= {f"port.{name}.tensor": port.tensor, f"port.{name}.offset": port.offset}
    return fields
