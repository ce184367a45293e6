"""A spec as people save or type it generates what the clean one does."""

import json

import pytest

import opreg
from opreg.backend import get_backend
from opreg.cli.schema import schema_text
from opreg.emit.generate import render
from opreg.spec.catalogue import Catalogue

CLEAN = """\
name: halve
summary: \u51cf\u534a
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  x: T[N, C]
outputs:
  y: float32[N, C]
semantics: |
  h = cast(x, float16)
  y = h / 2
"""


def generated(path, content):
    path.write_bytes(content.encode())
    return render([opreg.load(path)], [get_backend("numpy")]).files


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        "# \u6ce8\u91ca\n---\n" + CLEAN.rstrip(),
        CLEAN.replace("[float16, bfloat16, float32]", "[half, bf16, FP32]").replace("y: float32", "y: f32"),
        CLEAN.replace("[N, C]", " [ N,C ]"),
        CLEAN + "cases:\n#  - {x: [2, 3]}\n",
    ],
    ids=["crlf", "bom", "comment", "spellings", "spaces", "empty key"],
)
def test_the_output_is_the_same(tmp_path, typed):
    assert generated(tmp_path / "typed.yml", typed) == generated(tmp_path / "clean.yaml", CLEAN)


def test_a_project_s_spec_comes_before_the_catalogue_s(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "prelu.yml").write_text(CLEAN, encoding="utf-8")
    assert opreg.load("prelu", tmp_path).name == "halve"
    assert opreg.load("relu", tmp_path).name == "relu"


def test_two_files_of_one_name_are_refused(tmp_path):
    for name in ("a.yaml", "a.yml"):
        (tmp_path / name).write_text(CLEAN, encoding="utf-8")
    with pytest.raises(opreg.SpecError, match="several files"):
        opreg.load("a", tmp_path)


def test_the_schema_accepts_the_catalogue_and_rejects_a_misspelt_key():
    from jsonschema import Draft202012Validator
    from ruamel.yaml import YAML

    validator = Draft202012Validator(json.loads(schema_text()))
    for path in Catalogue().built_in:
        validator.validate(YAML(typ="safe").load(path))
    assert not validator.is_valid(YAML(typ="safe").load(CLEAN.replace("summary", "sumary")))


def test_the_schema_describes_every_field():
    schema = json.loads(schema_text())
    fields = [field for each in (schema, *schema["$defs"].values()) for field in each["properties"].values()]
    assert all(field["description"] for field in fields)
    assert schema["properties"]["format"]["description"] == "The version of this format."
