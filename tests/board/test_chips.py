import pytest

from opreg.board import CHIPS, FAMILIES, UnknownChip, chip, family_of


@pytest.mark.parametrize("spelling", ["Ascend910B3", "910B3", "ascend910b3", " 910b3 "])
def test_spellings_of_one_chip(spelling):
    found = chip(spelling)
    assert (found.name, found.vector_cores, found.ub_bytes) == ("Ascend910B3", 40, 196608)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_a_family_stands_for_one_of_its_chips(family):
    assert chip(family.name).family == family


def test_a_misspelt_chip_gets_a_suggestion():
    with pytest.raises(UnknownChip, match="Did you mean Ascend950PR_9589"):
        chip("950PR9589")


def test_a_boards_name_gives_its_family_though_the_table_lacks_it():
    assert all(family_of(name) == found.family for name, found in CHIPS.items())
    assert [family_of(name).name for name in ("Ascend910_9363", "Ascend950PR_957b")] == ["910_93", "950"]
