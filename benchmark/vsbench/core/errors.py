"""The exceptions that users see."""

import difflib
from collections.abc import Collection

from vsbench.core.formatting import format_list


class InputError(ValueError):
    """Bad input. The message names the file, the item, the cause and the remedy."""


class MissingData(InputError):
    """The input is valid, but the available data is not sufficient for it."""


class DatasetNotFound(MissingData):
    """The data directory has no file for a dataset."""


class TrialsFailed(RuntimeError):
    """Some trials failed. Raised after the others finish, with their output in `result`."""

    def __init__(self, message: str, result: object = None) -> None:
        super().__init__(message)
        self.result = result


class TrialsPending(RuntimeError):
    """Trials are queued or running on the cluster, and the command does not wait for them."""


def validate_choice(value: str, choices: Collection[str], description: str) -> str:
    """Return `value` if it is in `choices`. Otherwise raise, and suggest the closest choice."""
    if value in choices:
        return value
    close_matches = difflib.get_close_matches(str(value), choices, n=1)
    hint = f" Did you mean {close_matches[0]!r}?" if close_matches else ""
    raise InputError(
        f"Unknown {description} {value!r}.{hint} Choose from: {format_list(choices, 40)}."
    )
