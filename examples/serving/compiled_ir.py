"""Count the vector instructions that a kernel runs, by following the loops of the 910B compiler's last IR.

Integers are worked out as the scalar unit would. A branch on the tensors' data counts as taken.
"""

import math
import operator
import re
from typing import NamedTuple

BLOCK_BYTES, BLOCKS_PER_REPEAT = 32, 8

_NAME = r"%[\w#-]+"
_BUFFER = re.compile(r"memref<((?:\d+x)+)[a-z]+(\d+)(?:, strided<\[([\d, ]+)\])?")
_ARITHMETIC = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "divsi": lambda a, b: int(a / b),
    "remsi": lambda a, b: int(math.fmod(a, b)),
    "minsi": min,
    "maxsi": max,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "select": lambda condition, a, b: a if condition else b,
    **dict.fromkeys(("index_cast", "index_castui", "trunci", "extsi", "extui"), int),
}
_COMPARISONS = {name: getattr(operator, name[-2:]) for name in ("eq", "ne", "slt", "sle", "sgt", "sge")}


class Counts(NamedTuple):
    vector_instructions: int
    scalar_accesses: int  # loads and stores of single elements


class _Block:
    """What runs together, once for each trip of a loop or each time that a branch is taken."""

    def __init__(self):
        self.vector_instructions = self.scalar_accesses = self.runs = 0
        self.steps = []  # functions of the integers so far

    def run(self, known):
        self.runs += 1
        for step in self.steps:
            step(known)


def counts(ir, numbers, grid):
    """`numbers` has the kernel's run-time arguments, with None for each that is no integer."""
    head, *lines, _ = ir.splitlines()
    parameters = re.findall(r"(%arg\d+): ", head)
    blocks = _blocks(lines, _steering(lines))
    extents = (*grid, 1, 1)[:3]
    # Three parameters of the compiler's own come first, and the grid last.
    given = dict(zip(parameters[3:], (*numbers, *extents), strict=True))
    for program in range(math.prod(extents)):
        blocks[0].run({**given, "program": program})
    return Counts(
        sum(block.runs * block.vector_instructions for block in blocks),
        sum(block.runs * block.scalar_accesses for block in blocks),
    )


def repeats(instruction):
    """The vector unit takes eight blocks of 32 bytes at a time. The widest operand decides."""
    operands = re.sub(r"temp_buffer\(.*?\)", "", instruction)
    if re.search(r"memref<[\dx]*\?", operands):
        raise ValueError(f"an operand's size is not fixed: {instruction}")
    return math.ceil(max(map(_blocks_of, _BUFFER.findall(operands))) / BLOCKS_PER_REPEAT)


def _blocks_of(buffer):
    """Elements with gaps between them fill more blocks."""
    shape, bits, strides = buffer
    extents = [int(extent) for extent in shape.split("x")[:-1]]
    steps = (
        map(int, strides.split(", "))
        if strides
        else (math.prod(extents[k + 1 :]) for k in range(len(extents)))
    )
    span, pieces = 1, 1  # the elements that a stretch of blocks covers, and the number of such stretches
    for extent, step in reversed(list(zip(extents, steps, strict=True))):
        if pieces == 1 and (step - span) * int(bits) < 8 * BLOCK_BYTES:
            span += (extent - 1) * step
        else:
            pieces *= extent
    return pieces * math.ceil(span * int(bits) / (8 * BLOCK_BYTES))


def _steering(lines):
    """The names on which loops and branches depend."""
    names = set()
    for line in reversed(lines):
        used = re.findall(_NAME, line)
        if "scf." in line or names.intersection(used[:1]):
            names.update(used)
    return names


def _blocks(lines, steering):
    """All of a function's, with its body first."""
    blocks = [_Block()]
    around = [(blocks[0], None)]  # each open block, with its condition if it has one

    def enter(step_for, text, condition=None):
        blocks.append(_Block())
        around[-1][0].steps.append(step_for(text, blocks[-1]))
        around.append((blocks[-1], condition))

    for line in map(str.strip, lines):
        block = around[-1][0]
        if line.startswith("}"):
            _, condition = around.pop()
            if line == "} else {":
                enter(_otherwise, condition)
        elif "scf.for " in line:
            enter(_loop, line)
        elif found := re.search(rf"scf\.if ({_NAME})", line):
            enter(_branch, found[1], found[1])
        elif line.endswith("{"):
            raise ValueError(f"cannot follow {line}")
        elif line.startswith("hivm.hir.v"):
            block.vector_instructions += repeats(line)
        elif re.search(r"memref\.(load|store) ", line):
            block.scalar_accesses += 1
        elif line.partition(" = ")[0] in steering and (step := _assignment(line)):
            block.steps.append(step)
    return blocks


def _loop(line, body):
    index, *bounds = re.search(rf"for ({_NAME}) = ({_NAME}) to ({_NAME}) step ({_NAME})", line).groups()

    def run(known):
        if any(known.get(bound) is None for bound in bounds):
            raise ValueError(f"the trips depend on data: {line}")
        for known[index] in range(*(known[bound] for bound in bounds)):
            body.run(known)

    return run


def _branch(condition, body):
    return lambda known: known.get(condition) == 0 or body.run(known)


def _otherwise(condition, body):
    return lambda known: known.get(condition) or body.run(known)


def _assignment(line):
    result, _, text = line.partition(" = ")
    function, operands = _function(text), re.findall(_NAME, text)
    if text.startswith("hivm.hir.get_block_idx"):
        function, operands = int, ["program"]

    def run(known):
        values = [known.get(operand) for operand in operands]
        known[result] = None if None in values else function(*values)

    return run if function else None


def _function(text):
    """Of an operation on integers."""
    if found := re.match(r"arith\.constant (?:(-?\d+) : i|(true)|false)", text):
        return lambda: int(found[1] or bool(found[2]))
    if found := re.match(r"arith\.cmpi (\w+)", text):
        return _COMPARISONS[found[1]]
    if found := re.match(r"arith\.(\w+)", text):
        return _ARITHMETIC.get(found[1])
    if found := re.match(r"affine\.(\w+) affine_map<\((.*?)\)(?:\[(.*?)\])? -> \((.*)\)>", text):
        kind, dims, symbols, terms = found.groups()
        terms = terms.replace("floordiv", "//").replace("mod", "%")
        combine = "max" if kind == "max" else "min"
        return eval(f"lambda {', '.join(filter(None, (dims, symbols)))}: {combine}([{terms}])")
    return None
