"""Kaldi-style option files: `--name=value` lines and `#` comments."""

import difflib
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from scubm_cli.errors import InputError
from scubm_cli.io.kaldi_options import FRONT_END_OPTION_NAMES, MFCC_OPTION_NAMES, translate_mfcc_options
from scubm_cli.io.text import parse_lines, quote_text

_OPTION_PATTERN = re.compile(r"--(?P<name>[\w-]+)(?:(?:\s*=|\s)\s*(?P<value>.*))?")
_COMMENT_START_PATTERN = re.compile(r"(?:^|\s)#")


def read_options(path: Path, known_names: Collection[str]) -> dict[str, str]:
    """Return the unquoted option values in `path` by name. An option without a value is "true".

    Names have no leading dashes, and must be in `known_names` after underscores are replaced by hyphens. If those
    include the front end's options, the options of Kaldi's mfcc.conf are translated to them.
    """
    kaldi_names = MFCC_OPTION_NAMES if FRONT_END_OPTION_NAMES.issubset(known_names) else frozenset()
    options: dict[str, str] = {}

    def parse_line(line_number: int, line: str) -> None:
        line = _COMMENT_START_PATTERN.split(line, maxsplit=1)[0].strip()
        if not line:
            return
        if not (match := _OPTION_PATTERN.fullmatch(line)):
            raise InputError(f"expected --name=value, found {quote_text(line)}")
        name = match["name"].replace("_", "-")
        value = "true" if match["value"] is None else match["value"]
        if name in kaldi_names:
            value = value.partition("#")[0]  # Kaldi needs no space before a comment.
        if name not in known_names and name not in kaldi_names:
            similar_names = difflib.get_close_matches(name, known_names, 1)
            suggestion = f"; did you mean --{similar_names[0]}" if similar_names else ""
            raise InputError(f"this command has no option --{name}{suggestion}")
        if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
            value = value[1:-1]
        if options.setdefault(name, value) != value:
            raise InputError(f"--{name} was already set to {options[name]}; give it once")

    parse_lines(path, parse_line)
    return translate_mfcc_options(path, options) if kaldi_names else options


def format_flags(options: Mapping[str, object]) -> list[str]:
    """Return `options` as command-line arguments. A list repeats its option, and None and False are omitted."""
    flags = []
    for name, recorded_value in options.items():
        flag = "--" + name.replace("_", "-")
        values = recorded_value if isinstance(recorded_value, list) else [recorded_value]
        for value in values:
            if value is not None and value is not False:
                flags.append(flag if value is True else f"{flag}={value}")
    return flags
