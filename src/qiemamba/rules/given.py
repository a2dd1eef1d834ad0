"""Nothing given is ignored: each hint, option and setting is used, or refused by name.

Callers leave out what is at its default, or asks for what happens anyway.
"""

from collections.abc import Sequence

from qiemamba.errors import InputError


def refuse_unused(names: Sequence[str], because: str) -> None:
    """Stop if any hints, options or settings are named, since they would have no effect.

    `because` completes the sentence "--zone-field would have no effect, because ...".
    """
    if names:
        them = "it" if len(names) == 1 else "them"
        raise InputError(
            f"{' and '.join(names)} would have no effect, because {because}. Leave {them} out."
        )


def options_given(**options: object) -> list[str]:
    """The flags of those options that ask for something: not None, False, 0, "" or "auto"."""
    asking = [name for name, value in options.items() if value and str(value) != "auto"]
    return [f"--{name.replace('_', '-')}" for name in asking]
