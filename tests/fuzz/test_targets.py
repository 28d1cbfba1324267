"""A few cases of each target, so that `make fuzz` keeps up with the code."""

import random

import pytest

from tests.fuzz.__main__ import fault_of, shrunk
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("target", TARGETS)
def test_the_first_cases_pass(target):
    make, check = TARGETS[target]
    for number in range(25):
        check(make(random.Random(f"{target}:0:{number}")))


def test_a_fault_is_named_and_shrunk():
    def check(texts):
        assert not any("ab" in text for text in texts)

    case = ["fine", "a drab coat", "also fine"]
    assert fault_of(check, case).startswith("AssertionError at test_targets.py")
    assert shrunk(case, lambda smaller: fault_of(check, smaller), float("inf")) == ["ab"]
