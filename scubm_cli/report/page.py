"""The report as one self-contained HTML page. All text is escaped here."""

import base64
from collections.abc import Sequence
from html import escape

from scubm_cli.report.tables import Table

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.15rem; margin: 2rem 0 .5rem }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #dde2e8; white-space: nowrap }
th:first-child, td:first-child, #steps td:nth-child(2), #steps th:nth-child(2) { text-align: left }
#skipped td, #skipped th { text-align: left; white-space: normal }
#steps td { white-space: normal; font-size: .8rem; vertical-align: top }
:is(#systems, #worst-trials) :is(td, th), #corpus :is(td, th):last-child { text-align: left; vertical-align: top }
:is(#systems, #corpus) td:last-child { white-space: normal }
#worst-trials td { font-size: .8rem }
#worst-trials td:nth-child(n+5) { white-space: pre-line; overflow-wrap: anywhere }
summary { cursor: pointer; font-weight: 600; margin: 2rem 0 .5rem }
img { max-width: 100%; zoom: .7 }
.note { background: #fff6dd; padding: .5rem .8rem; border-radius: 4px }
"""


def render_paragraph(text: str) -> str:
    """Return the HTML of a paragraph."""
    return f"<p>{escape(text)}</p>"


def render_note(text: str) -> str:
    """Return the HTML of a highlighted paragraph."""
    return f"<p class=note>{escape(text)}</p>"


def _render_row(cells: Sequence[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"


def render_table(table: Table, is_collapsed: bool = False) -> str:
    """Return the HTML of `table` under its title, which expands it if `is_collapsed`. Its id is `table.name`."""
    rows = _render_row(table.header, "th") + "".join(_render_row(cells, "td") for cells in table.rows)
    body = f'<div><table id="{escape(table.name)}">\n{rows}</table></div>'
    if is_collapsed:
        return f"<details><summary>{escape(table.title)}</summary>\n{body}</details>"
    return f"<h2>{escape(table.title)}</h2>\n{body}"


def render_figure(title: str, png: bytes) -> str:
    """Return the HTML of the image `png`, embedded as a data URL under `title`."""
    data_url = "data:image/png;base64," + base64.b64encode(png).decode()
    return f'<h2>{escape(title)}</h2>\n<img alt="{escape(title)}" src="{data_url}">'


def render_page(title: str, sections: Sequence[str]) -> str:
    """Return the whole document. `title` is plain text, and `sections` are HTML from the functions above."""
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{escape(title)}</title>'
    body = "\n".join([f"<h1>{escape(title)}</h1>", *sections])
    return (
        f'<!doctype html>\n<html lang="en"><head>{head}<style>{_STYLE}</style></head>\n<body>{body}\n</body></html>\n'
    )
