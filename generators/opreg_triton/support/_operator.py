"""Launch an op's kernels on torch tensors."""

import importlib.util
import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import torch

from opreg.runtime import dispatch, torch_op

from ._arguments import Scratch
from ._ascend import is_overflow
from ._compiling import compiled
from ._copies import copied_for, through_copies, with_copies
from ._fusion import Fused
from ._launcher import launcher_of
from ._launches import Launch, Work
from ._machine import Machine, machine_of
from ._rides import Ride
from ._schedule import NARROWEST


class Operator:
    """One op. Making it also registers its `torch.ops` form.

    A family has the kernels of one step, for some variants. Its `call` chooses their tile for one plan, and
    that call's `work` gives the launches. A `Fused` or a `Ride` among them may run several steps as one.
    """

    def __init__(self, signature: dispatch.Signature, spec_digest: str, *families: Any) -> None:
        self.signature = signature
        # By variant and then by step: the family, and its tiles for each architecture.
        self.by_variant: dict[str, dict[int, tuple[Any, Mapping[str, tuple[int, ...]]]]] = {}
        self.fused = [family for family in families if isinstance(family, Fused)]
        self.rides = [family for family in families if isinstance(family, Ride)]
        for family in families:
            if isinstance(family, Fused | Ride):
                continue
            for keys, tiles in family.tiles.items():
                for key in keys.split(" "):
                    self.by_variant.setdefault(key, {})[family.step] = family, tiles
        # By variant and step, the budgets in force since this board's compiler overflowed.
        self.halved: dict[tuple[str, int], tuple[int, ...]] = {}
        self.apart: set[str] = set()  # the variants whose kernel for several steps overflowed
        # A method is quicker to call than its object.
        self.function = torch_op.TorchOp(signature, spec_digest, self._prepare, is_traceable=True).__call__

    def family(self, variant: str, machine: Machine, step: int = 0) -> Any:
        """The kernels that serve a variant here. CUDA's own are in a module apart."""
        family, _ = self.by_variant[variant][step]
        if machine.is_cuda:
            first = next(iter(family.programs.values()))[0]
            fields = dict(_cuda_kernels(self.signature.name).get(first.__name__, {}))
            if torch.are_deterministic_algorithms_enabled():
                fields.pop("atomic", None)
            return family._replace(**fields)
        return family

    def program_name(self, step: int, program: str) -> str:
        return f"step {step + 1} {program}" if self.signature.steps else program

    def call(
        self, plan: dispatch.Plan, machine: Machine, budgets: Sequence[int] | None = None, step: int = 0
    ) -> Any:
        """`plan` is the step's own."""
        _, tiles = self.by_variant[plan.variant][step]
        budgets = budgets or self.halved.get((plan.variant, step)) or tiles.get(machine.arch, ())
        return self.family(plan.variant, machine, step).call(self.signature, plan, machine, budgets)

    def fitting_call(self, plan: dispatch.Plan, machine: Machine, step: int = 0) -> Any:
        """On a board, all its kernels are compiled before any runs, and an overflow halves their tile."""
        call, before = self.call(plan, machine, step=step), dict(self.halved)
        while machine.kind == "npu" and not call.tensors_to_copy:
            try:
                compiled(call.work(), plan, machine)
                break
            except Exception as error:
                if not is_overflow(error):
                    raise
                layout, smaller = call.tiling.layout, dict(call.budgets)
                has_other_program = call.tiling.double_buffered or layout in ("whole", "kept")
                if not has_other_program or smaller.get(layout, 0) < 2 * NARROWEST:
                    self.halved = before  # no tile fits this call, which says nothing of others
                    raise
                smaller[layout] //= 2
            self.halved[plan.variant, step] = tuple(smaller.values())
            call = self.call(plan, machine, step=step)
        return call

    def has_overflowed(self, variant: str) -> bool:
        """Whether its calls may now take other programs than were planned."""
        return variant in self.apart or any(halved == variant for halved, _ in self.halved)

    def calls(
        self, plan: dispatch.Plan, machine: Machine, budgets: Sequence[int] | None = None
    ) -> Mapping[int, Any]:
        """By step, for those that have work to do."""
        steps = dispatch.step_plans(self.signature, plan, like_operands=True)
        return self._riding({step: self.call(own, machine, budgets, step) for step, own in steps})

    def _riding(self, calls: Mapping[int, Any]) -> Mapping[int, Any]:
        for ride in self.rides:
            calls = ride.taken(calls)
        return calls

    def work(self, plan: dispatch.Plan, machine: Machine, budgets: Sequence[int] | None = None) -> Work:
        return self._joined(self.calls(plan, machine, budgets))

    def _joined(self, calls: Mapping[int, Any], may_fuse: bool = True) -> Work:
        """Each step's launches in turn, with the temporaries between the steps."""
        launches: list[Launch] = []
        scratch: dict[str, Scratch] = {}
        for step, call in calls.items():
            if self.signature.steps:
                for name, dtype, _ in self.signature.steps[step].temporaries:
                    scratch[name] = Scratch(dtype, math.prod(call.plan.tensors[name].shape))
            work = call.work()
            launches += work.launches
            scratch |= work.scratch
        for fused in self.fused:
            if may_fuse and fused.members.keys() >= calls.keys() and (launch := fused.launch(calls)):
                launches = [launch]
                break
        if self.signature.batch_invariant and any(call.machine.kind == "cuda" for call in calls.values()):
            # Which products fuse with a sum follows from how threads share a tile, and so from the batch.
            launches = [
                each._replace(options={**each.options, "enable_fp_fusion": False}) for each in launches
            ]
        programs = tuple(self.program_name(step, call.tiling.program) for step, call in calls.items())
        return Work(launches, scratch, programs)

    def launched_plan(self, plan: dispatch.Plan, machine: Machine) -> dispatch.Plan:
        """The call as its kernels see it: with dense copies in place of the views that they cannot take."""
        copied = copied_for(plan, self.calls(plan, machine))
        return with_copies(self.signature, plan, copied) if copied else plan

    def _prepare(self, plan: dispatch.Plan, device: Any, may_copy: bool = True) -> torch_op.Launch:
        machine = machine_of(device)
        steps = dispatch.step_plans(self.signature, plan, like_operands=True)
        calls = {step: self.fitting_call(own, machine, step) for step, own in steps}
        if may_copy and (copied := copied_for(plan, calls)):
            launch = self._prepare(with_copies(self.signature, plan, copied), device, may_copy=False)
            return through_copies(launch, self.signature, copied)
        work = self._fitting_work(plan, calls, machine)
        return launcher_of(plan, work, machine, device)  # type: ignore[return-value]  # a callable tuple

    def _fitting_work(self, plan: dispatch.Plan, calls: Mapping[int, Any], machine: Machine) -> Work:
        """Steps share a kernel, unless one such has overflowed on this board."""
        if plan.variant in self.apart:
            return self._joined(calls, may_fuse=False)
        work = self._joined(self._riding(calls))
        if machine.kind == "npu":
            try:
                work = compiled(work, plan, machine)
            except Exception as error:
                if not is_overflow(error):
                    raise
                work = compiled(self._joined(calls, may_fuse=False), plan, machine)
                self.apart.add(plan.variant)
        return work


@cache
def _cuda_kernels(op_name: str) -> Mapping[str, Any]:
    """The fields of each family that differ on CUDA, by the name of its first kernel."""
    module = f"{__package__}._cuda.{op_name}"
    return importlib.import_module(module).KERNELS if importlib.util.find_spec(module) else {}
