"""The kept and reduced runs of a call, and the layout that they make."""

from collections.abc import Sequence

from .plan import Plan, Run, collapse
from .signature import Signature


def with_layout(signature: Signature, plan: Plan) -> Plan:
    stored = [name for name, port in plan.ports.items() if port.tensor]

    def is_unit(run: Run, ports: Sequence[str] = stored) -> bool:
        return all(run.strides[name] in (0, 1) for name in ports)

    kept = collapse(plan, [group.name for group in signature.groups if not group.reduced])
    across = collapse(plan, [g.name for g in signature.groups if g.reduced]) if signature.reduced else []
    if across:
        fitting = ["rows"] * is_unit(across[0]) + ["columns"] * is_unit(kept[-1]) if len(across) == 1 else []
    elif is_unit(kept[-1]):
        fitting = ["flat"] * (len(kept) == 1) + ["tiles"]
    else:
        # A transposed operand is dense along another axis: make that one the tile's second.
        transposed = [name for name in stored if not is_unit(kept[-1], [name])]
        second = [run for run in kept[:-1] if all(run.strides[name] == 1 for name in transposed)][:1]
        kept = [run for run in kept[:-1] if run not in second] + second + kept[-1:]
        fitting = ["tiles"] * len(second)
    return plan._replace(
        layout=next((layout for layout in fitting if layout in signature.layouts), "strided"),
        kept=tuple(run.extent for run in kept),
        reduced=tuple(run.extent for run in across),
        ports={
            name: port._replace(
                kept=tuple(run.strides[name] for run in kept),
                reduced=tuple(run.strides[name] for run in across),
            )
            for name, port in plan.ports.items()
        },
    )
