"""The exception for invalid input, and helpers that build its messages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """The user's input is invalid. The message names the cause and the remedy, and is printed without a traceback."""


class ErrorCollector:
    """Accumulates error messages, so that one run can report all of them."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def add(self, message: str) -> None:
        """Append an error message."""
        self.messages.append(message)

    @contextmanager
    def capture_errors(self) -> Iterator[None]:
        """Append the message of an InputError that the block raises, and suppress the exception."""
        try:
            yield
        except InputError as error:
            self.add(str(error))

    def raise_if_any(self, remedy: str = "") -> None:
        """Raise one InputError that lists the distinct messages and then `remedy`, unless there are none."""
        messages = list(dict.fromkeys(self.messages))
        if messages:
            heading = [f"{len(messages)} problems:"] if len(messages) > 1 else []
            raise InputError("\n".join([*heading, *messages, remedy]).strip())


def format_examples(names: Sequence[str], max_count: int = 3) -> str:
    """Join the first `max_count` of `names` with commas, and append "and others" if there are more."""
    return ", ".join(names[:max_count]) + (" and others" if len(names) > max_count else "")


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Return a count with its noun, as in "1 trial" or "2 trials". `plural` defaults to `singular` + "s"."""
    return f"{count} {singular if count == 1 else plural or singular + 's'}"
