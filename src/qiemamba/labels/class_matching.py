"""The one rule that says which classes of two legends are the same.

1. Names that are equal match. A class without a name is named by its code.
2. Then names that differ only in case, spacing or Unicode form.
3. Then equal codes, where only one of the two classes has a name. If the names may have been
   numbered automatically, every bare code must find one.
4. Then equal codes, where the user chose a column of codes and no name says otherwise.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from qiemamba.errors import InputError
from qiemamba.progress import note
from qiemamba.wording import listed

Pairs = dict[int, int]  # from a position among the given classes to one among the known
NO_CLASS = {"unclassified", "unlabelled", "unlabeled", "nodata", "maskedpixels"}  # as `folded`


class Matchable(Protocol):
    """What the rule needs to know of `Classes`."""

    @property
    def codes(self) -> Sequence[int]: ...
    @property
    def names(self) -> Sequence[str]: ...
    @property
    def legend(self) -> Sequence[tuple[int, str, str]]: ...
    @property
    def textual(self) -> bool: ...
    @property
    def chosen_by_code(self) -> bool: ...
    def is_named(self, index: int) -> bool: ...


def folded(name: str) -> str:
    """A name without its case, spacing, Unicode form and last full stop, as in "Salix sp."."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


def require_distinct(names: Iterable[str], file: object) -> None:
    """Stop at two names of one file that may be one class, or two."""
    spellings: dict[str, str] = {}
    for name in names:
        first = spellings.setdefault(folded(name), name)
        if first != name:
            raise InputError(
                f"{file} has the classes {first!r} and {name!r}, which differ only in case, "
                "spacing or a full stop. Spell them alike if they are one class, or rename one."
            )


def matches(known: Matchable, given: Matchable, file: object) -> Pairs:
    """Which of the `known` classes each of those `given` by `file` is, if any."""
    exact = _by_name(known, given, {}, str, file)
    loose = _by_name(known, given, exact, folded, file)
    coded = _by_code(known, given, exact | loose, file)
    for pairs, how in ((loose, "across case and spacing"), (coded, "by code")):
        if pairs:
            said = ", ".join(f"{given.names[i]} = {known.names[at]}" for i, at in pairs.items())
            note(f"Matched classes of {file} {how}: {said}.")
    return exact | loose | coded


def _by_name(
    known: Matchable, given: Matchable, settled: Pairs, key: Callable[[str], str], file: object
) -> Pairs:
    namesakes = defaultdict(list)
    for at, name in enumerate(known.names):
        namesakes[key(name)].append(at)
    pairs = {}
    for index, (code, name, _) in enumerate(given.legend):
        found = [] if index in settled else namesakes[key(name)]
        if len(found) > 1 and not given.textual:
            found = [at for at in found if known.codes[at] == code] or found
        if len(found) > 1:
            choices = " or ".join(f"{known.names[at]!r} (code {known.codes[at]})" for at in found)
            raise InputError(
                f"The class {name!r} of {file} could be {choices}. "
                "Give it the code or the exact name of one of them."
            )
        if found:
            pairs[index] = found[0]
    return pairs


def _by_code(known: Matchable, given: Matchable, settled: Pairs, file: object) -> Pairs:
    if known.textual and any(name.isdecimal() for name in known.names):
        return {}  # numbers are names there
    taken = set() if given.textual else set(settled.values())
    free = {code: at for at, code in enumerate(known.codes) if at not in taken}
    codes_agree = all(given.codes[index] == known.codes[at] for index, at in settled.items())
    codes_decide = given.chosen_by_code and codes_agree and not known.textual
    pairs, lacking = {}, []
    for index, (code, name, _) in enumerate(given.legend):
        if index in settled or (given.textual and not name.isdecimal()):
            continue
        bare = given.textual or not given.is_named(index)
        code = int(name) if given.textual else code  # a code that was typed among names
        if code in free and (bare or codes_decide or not known.is_named(free[code])):
            pairs[index] = free[code]
        elif bare:
            lacking.append(code)
    if lacking and _numbered_automatically(known):
        legend = listed([f"{code} = {name}" for code, name, _ in known.legend])
        raise InputError(
            f"{file} has codes without names, and {listed(lacking)} cannot be matched to "
            f"{legend}. Those names may have been numbered automatically, so equal codes need "
            "not mean the same class. Give the classes by name, as with --label-field."
        )
    return pairs


def _numbered_automatically(classes: Matchable) -> bool:
    """Whether the codes seem to have been given out: names in sorted order, or codes from 1 up."""
    if classes.textual:
        return True
    if not classes.codes or not all(map(classes.is_named, range(len(classes.codes)))):
        return False
    counted_up = classes.codes == tuple(range(1, len(classes.codes) + 1))
    return counted_up or list(classes.names) == sorted(classes.names)
