"""Specs without a tuning entry get tiles that fit under each compiler."""

import random
from functools import partial

import pytest

import opreg
from opreg.board import chip
from opreg.op import loads
from opreg.spec.catalogue import Catalogue
from opreg.testing import tier
from opreg_triton.ascend import tuning
from opreg_triton.ascend.check import check
from opreg_triton.ascend.compilers import RELEASES, release
from opreg_triton.ascend.workers import for_each_op
from opreg_triton.commands.shared import generated_folder

IS_FULL = tier() == "full"
STEPS = [
    *(f"{name}({{0}})" for name in ("exp", "tanh", "erf", "sqrt", "log1p", "floor", "sigmoid", "abs")),
    *("{0} + {1}", "{0} * {1}", "{0} / {1}", "{0} * 3 - {1}", "maximum({0}, {1})", "copysign({0}, {1})"),
    *("where({0} < {1}, {0}, 0.5)", "where(isnan({0}), {1}, {0})", "clamp({0}, -1, 2)"),
]
STEPS_ALONG_ROWS = ["{0} - mean({0}, H)", "{0} / amax({1}, H)", "{0} * sum({0} * {1}, H)"]


def new_spec(seed):
    """Random steps over up to four inputs, of which every second spec reduces."""
    rng, reduces = random.Random(seed), seed % 2 == 1
    dtype = rng.choice(["float16", "bfloat16", "float32"])
    typed = f"'{dtype}[..., H]'" if reduces else dtype
    inputs = ["a", "b", "c", "d"][: rng.randint(2, 4)]
    steps = rng.choices(STEPS, k=rng.randint(2, 6))
    if reduces:
        steps += rng.sample(STEPS_ALONG_ROWS, rng.randint(1, 2))
    rng.shuffle(steps)
    values, lines = list(inputs), []
    for k, step in enumerate(steps):
        lines.append(f"v{k} = {step.format(*rng.sample(values, 2))}")
        values.append(f"v{k}")
    lines += [f"y = {' + '.join(values)}", f"z = {values[-1]}"]
    return loads(
        f"name: new_{seed}\nsummary: s\ninputs: {{{', '.join(f'{name}: {typed}' for name in inputs)}}}\n"
        f"outputs: {{y: {typed}, z: {typed}}}\nsemantics: |\n" + "".join(f"  {line}\n" for line in lines)
    )


def faults(ops, soc):
    versions = RELEASES[chip(soc).family.arch]
    compilers = [release(version) for version in (versions if IS_FULL else (versions[0], versions[-1]))]
    job = partial(check, folder=generated_folder(ops), target=chip(soc), compilers=compilers, sample=True)
    checked = [each for of_op in for_each_op(job, ops) for each in of_op]
    assert len(checked) >= 2 * len(ops) * len(compilers)
    return [
        f"{each} with {each.compiler}: {each.answer.error or each.remarks}"
        for each in checked
        if each.is_slow or not each.answer.ok
    ]


@pytest.mark.parametrize("soc", ["910B", "950"] if IS_FULL else ["910B"])
def test_estimated_tiles_fit(soc, tmp_path, monkeypatch):
    count = 20 if IS_FULL else 0  # `opreg test` compiles the ops that the catalogue has not tuned
    names = random.Random(1).sample(sorted(Catalogue().names()), count)
    ops = [opreg.load(name) for name in names]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tuning, "CATALOGUE", tmp_path)
    assert faults([*ops, *map(new_spec, range(count + 2))], soc) == []
