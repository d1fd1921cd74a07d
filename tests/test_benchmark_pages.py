"""`python -m benchmarks --write` has a place in the manual for every part."""

import pytest

from benchmarks import page
from benchmarks.__main__ import PARTS


@pytest.mark.parametrize("part", PARTS)
def test_a_part_has_its_figures_in_the_manual(part):
    _, section = page._find(part)
    assert any(map(str.isdigit, section[0]))
