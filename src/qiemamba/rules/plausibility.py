"""A result is checked: one that cannot be right stops the call, with its likely cause."""

from qiemamba.errors import InputError


def implausible(finding: str, likely_cause: str, remedy: str) -> InputError:
    """The error for such a result. Raise it before any output takes its name.

    `likely_cause` completes the sentence "Most likely ...". The other two are whole sentences.
    """
    return InputError(f"{finding} Most likely {likely_cause}. {remedy}")
