"""The rule that matches classes, and their colours."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.color import deltaE_ciede2000, rgb2lab

from qiemamba.errors import InputError
from qiemamba.labels.classes import Classes


def named(**codes):
    names = {code: name for name, code in codes.items()}
    return Classes.from_codes(sorted(names), names)


def codes_given(known, other):
    both, positions = known.joined(other)
    return [both.codes[at] for at in positions]


def test_exact_names_match_before_loose_ones(caplog):
    known = Classes.from_names(["Oak", "Red maple", "oak", "Érable"])
    other = Classes.from_names(["oak", "redMaple ", "E\u0301RABLE", "ash"])
    assert codes_given(known, other) == [3, 2, 4, 5]
    assert "redMaple  = Red maple" in caplog.text
    with pytest.raises(InputError, match=r"'OAK' of the labels could be 'Oak' .* or 'oak'"):
        known.joined(Classes.from_names(["OAK"]))


def test_names_decide_where_both_sides_have_them():
    assert codes_given(named(oak=1, pine=2), named(pine=1, ash=2, elm=7)) == [2, 8, 7]


def test_bare_codes_match_names_by_code_only_if_all_are_known(caplog):
    for known in (Classes.from_names(["oak", "pine"]), named(oak=1, pine=2)):
        assert codes_given(known, Classes.from_codes([1, 2])) == [1, 2]
        with pytest.raises(InputError, match="11 cannot be matched to 1 = oak, 2 = pine"):
            known.joined(Classes.from_codes([1, 11]))
    assert "by code: 1 = oak, 2 = pine" in caplog.text
    assert codes_given(named(water=11, forest=42), Classes.from_codes([5, 42])) == [5, 42]
    assert codes_given(Classes.from_codes([1, 2]), named(oak=2, ash=3)) == [2, 3]


def test_numbers_among_names_are_names():
    known = Classes.from_names(["10", "3", "water"])
    assert codes_given(known, Classes.from_codes([1, 3, 10])) == [4, 2, 1]


WORDS = st.lists(st.sampled_from(["ash", "elm", "fir", "oak", "yew"]), min_size=1, unique=True)
CODES = st.sets(st.integers(0, 12), min_size=1).map(sorted)


@given(
    st.tuples(WORDS.map(Classes.from_names), WORDS.map(Classes.from_names))
    | st.tuples(CODES.map(Classes.from_codes), CODES.map(Classes.from_codes))
)
def test_old_classes_stay_as_they_were_and_new_ones_differ(pair):
    old, new = pair
    both, positions = old.joined(new)
    assert [both.legend[at] for at in both.positions_of(old)] == old.legend
    assert tuple(both.names[at] for at in positions) == new.names
    assert len(set(both.colours)) == len(both) == len({*old.names, *new.names})


@pytest.mark.parametrize(
    "change",
    [
        {"codes": (2, 1)},
        {"codes": (1, 1)},
        {"codes": (-99, 2)},
        {"codes": (1, 2.5)},
        {"codes": (1, 2**32)},
        {"codes": None},
        {"names": ("oak",)},
        {"names": ("oak", None)},
        {"colours": ("#000000", 'red"><b>')},
        {"textual": "no"},
    ],
)
def test_an_edited_list_of_classes_is_refused(change):
    sound = {"codes": (1, 2), "names": ("oak", "pine"), "colours": ("#000000", "#ffffff")}
    assert len(Classes(**sound)) == 2
    with pytest.raises(InputError, match="list of classes"):
        Classes(**sound | change)


def test_the_commonest_classes_look_unalike():
    counts = np.random.default_rng(0).permutation(40)
    classes = Classes.from_codes(range(40), counts=counts)
    lab = rgb2lab(classes.paint(np.argsort(-counts)[:8])[:, :3])
    assert min(deltaE_ciede2000(*pair) for pair in itertools.combinations(lab, 2)) > 18
    assert len(set(classes.colours)) == 40
