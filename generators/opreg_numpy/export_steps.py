"""The body of an exported function for an op with steps, whose arrays all get every axis."""

from collections.abc import Sequence

from opreg.emit.lining import Lining
from opreg.runtime.dispatch import REST, Signature
from opreg_numpy.export_calling import Body


class SteppedBody(Body):
    def _call(self, reads: Sequence[str]) -> list[str]:
        self.lining = Lining(self.signature, self.names.fresh("extents"))
        entries = [
            f'"{axis}": {self.rest if axis == REST else self.extents[axis]}' for axis in self.lining.order
        ]
        outputs = self.signature.outputs
        values = {port: self.names.fresh(f"{port}_value") for output in outputs for port in output.ports}
        lines = [
            f"{self.lining.extents} = {{{', '.join(entries)}}}",
            'with np.errstate(all="ignore"):',
            f"    {', '.join(values.values())} = _formula({', '.join(map(self._argument, reads))})",
        ]
        by_words = {
            self.has_words(variant): self.signature.with_words(variant.words) for variant in self.variants
        }
        stores = {condition: self._store(own, values) for condition, own in by_words.items()}
        if len(set(stores.values())) == 1:
            lines.append(f"    {next(iter(stores.values()))}")
        else:
            for condition, store in stores.items():
                lines += [f"    if {condition}:", f"        {store}"]
        return lines

    def _store(self, signature: Signature, values: dict[str, str]) -> str:
        """In one statement, since a value may be a view of an input that another output updates."""
        arrays = [self.lining.laid_out(o, [values[port] for port in o.ports]) for o in signature.outputs]
        return f"{', '.join(f'{o.name}[...]' for o in signature.outputs)} = {', '.join(arrays)}"

    def _positions(self, axes: Sequence[str]) -> str:
        return self.lining.positions(axes)

    def _index(self, axis: str) -> str:
        return self.lining.index(axis)

    def _lined_up(self, port: str) -> str:
        operand, number = self._ports[port]
        return self.lining.port(operand, operand.windows[number], operand.name)
