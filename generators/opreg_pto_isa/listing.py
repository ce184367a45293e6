"""Writes out a kernel's statements."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from opreg_pto_isa.barriers import is_idle
from opreg_pto_isa.program import Block, Instruction, Program, Value
from opreg_pto_isa.registers import POOL_NAMES, Region, Register

BARRIER = "pipe_barrier(PIPE_V);"
INDENT = "    "
_BANK_TYPES = {"f": "Floats", "i": "Ints", "m": "Masks"}
_HEADS = {
    "bands": "for (int64_t band = get_block_idx(); band < walk.bands; band += walk.cores) {",
    "chunks": "for (int64_t chunk = 0; chunk < walk.chunks; ++chunk) {",
    "replay": "if (walk.chunks > 1) {  // or else the row is still in registers",
}


@dataclass(frozen=True)
class Listing:
    program: Program
    registers: Mapping[Value, Register]
    fenced: Collection[Instruction]
    regions: Mapping[str, Region]

    def text(self) -> str:
        loads, stores = self.regions["load buffers"], self.regions["store buffers"]
        lines = [
            f"Loader in({loads.address:#x}, {loads.bytes_each:#x});",
            f"Storer out({stores.address:#x}, {stores.bytes_each:#x});",
        ]
        if self.program.lane_numbers:
            lines.append(f"auto lanes = NumberLanes<kLanes>({self.regions['tile registers'].address:#x});")
        lines += [*self._block(self.program.body), "in.Finish(); out.Finish();"]
        return "\n".join(INDENT + line for line in lines)

    def _block(self, block: Block) -> Iterator[str]:
        lines, formula, follows_instruction = list(self._declarations(block)), "", False
        for item in block.items:
            if isinstance(item, Block):
                lines += self._block(item)
                formula, follows_instruction = "", False
            elif not is_idle(item, self.registers):
                if item in self.fenced and follows_instruction:
                    lines[-1] += f" {BARRIER}"
                elif item in self.fenced:
                    lines.append(BARRIER)
                if item.line not in ("", formula):
                    lines.append(f"// {(formula := item.line)}")
                lines.append(item.text.format(*map(self._name, item.operands)) + ";")
                follows_instruction = True
        yield _HEADS[block.kind]
        yield from (INDENT + line for line in lines)
        yield "}"

    def _declarations(self, block: Block) -> Iterator[str]:
        """A frame, and the registers over it. Floats and integers are two views of the same registers."""
        if block.kind == "replay":
            return
        on_lines = block.kind == "bands" and any(isinstance(item, Block) for item in block.items)
        frame, lanes = ("line", "kLineLanes") if on_lines else ("tile", "kLanes")
        yield f"const Frame {frame} = walk.{'Band(band)' if block.kind == 'bands' else 'Chunk(line, chunk)'};"
        values = [
            v for instruction in block.instructions() for v in instruction.operands if v.is_line == on_lines
        ]
        for bank, cpp_type in _BANK_TYPES.items():
            if used := [value for value in values if value.bank == bank]:
                count = 1 + max(self.registers[value][1] for value in used)
                address = self.regions[POOL_NAMES[used[0].pool]].address
                length = f"{frame}.Lanes()" + " / 8" * (bank == "m")
                yield f"{cpp_type}<{lanes}, {count}> {_bank_name(used[0])}({address:#x}, {length});"

    def _name(self, value: Value) -> str:
        return f"{_bank_name(value)}[{self.registers[value][1]}]"


def _bank_name(value: Value) -> str:
    return "l" * value.is_line + value.bank
