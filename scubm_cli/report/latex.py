"""Tables as LaTeX with booktabs. All text is escaped here, to ASCII that any engine compiles."""

import re
import unicodedata
from collections.abc import Sequence

from scubm_cli.report.tables import Table

_ESCAPES = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r'\texttt{"}',
    "ß": r"\ss{}",
    "ø": r"\o{}",
    # After the previous row's terminator, these would be read as its arguments.
    "[": "{[}",
    "*": "{*}",
}
_ACCENT_COMMANDS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_NUMERIC_PATTERN = re.compile(r"[-+]?[\d.]+( to [-+]?[\d.]+)?")
_PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper,landscape,margin=15mm]{geometry}
\usepackage{booktabs,longtable}
\begin{document}
\small
"""


def _escape_character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isascii() and character.isprintable():
        return character
    base, *accents = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(accents) == 1 and accents[0] in _ACCENT_COMMANDS:
        return f"\\{_ACCENT_COMMANDS[accents[0]]}{{{base}}}"
    return f"(U+{ord(character):04X})"  # pdfLaTeX has no glyph for it.


def escape_latex(text: str) -> str:
    """Return LaTeX that typesets `text` literally. A number gets a true minus sign."""
    if _NUMERIC_PATTERN.fullmatch(text):
        return text.replace("-", "$-$")
    escaped = "".join(map(_escape_character, unicodedata.normalize("NFC", text)))
    return re.sub("-(?=-)", "-{}", escaped)  # Prevents the dash ligatures.


def format_latex_table(table: Table, environment: str = "tabular") -> str:
    """Return `table` as one LaTeX `environment`, to be input into a document that loads booktabs."""
    header, *rows = (" & ".join(map(escape_latex, row)) + r" \\" for row in [table.header, *table.rows])
    begin = f"\\begin{{{environment}}}{{l{'r' * (len(table.header) - 1)}}}"
    return "\n".join([begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", f"\\end{{{environment}}}\n"])


def format_latex_document(tables: Sequence[Table]) -> str:
    """Return a complete document with each of `tables` under its title."""
    sections = [
        f"\\subsection*{{{escape_latex(table.title)}}}\n{format_latex_table(table, 'longtable')}" for table in tables
    ]
    return _PREAMBLE + "\n".join(sections) + "\\end{document}\n"
