"""Finds the input files of a `wav.scp` command without running it."""

import glob
import os
import re
import shlex
from collections.abc import Iterator

# An optional output redirection, and a shell word.
_SHELL_WORD_PATTERN = re.compile(r"""(>[>&|]?\s*)?((?:[^\s'"\\|&;<>()`]|\\.|'[^']*'|"(?:\\.|[^"\\])*")+)""")
# These paths can resolve to regular files, but to different ones in each process.
_DESCRIPTOR_PREFIXES = "/dev/std", "/dev/fd/", "/proc/"


def _iter_candidate_paths(command: str) -> Iterator[str]:
    """Yield each word of `command`, and its tilde, variable and glob expansions."""
    for redirection, raw_token in _SHELL_WORD_PATTERN.findall(command):
        if redirection:
            continue
        token = "".join(shlex.split(raw_token)) if re.search(r"""['"\\]""", raw_token) else raw_token
        yield token
        for value in (token, token.partition("=")[2]):  # As in `dd if=a.wav`.
            path = os.path.expanduser(os.path.expandvars(value))  # noqa: PTH111 (Path's version raises)
            yield from sorted(glob.glob(path)) if re.search(r"[*?\[]", path) else [path]  # noqa: PTH207
        if token != raw_token and " " in token:  # As in `sh -c "cat a.wav"`.
            yield from _iter_candidate_paths(token)


def find_input_files(command: str) -> list[str]:
    """Return the existing regular files that the shell `command` names, except the targets of its redirections."""
    paths = dict.fromkeys(_iter_candidate_paths(command))
    return [path for path in paths if not path.startswith(_DESCRIPTOR_PREFIXES) and os.path.isfile(path)]  # noqa: PTH113
