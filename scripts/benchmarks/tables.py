"""Markdown output. Rows are printed as they are measured, so that a failure loses none."""


def print_header(heading: str, *titles: str) -> None:
    """Start a section and its table."""
    print(f"\n## {heading}\n")
    print_row(*titles)
    print("|" + "---|" * len(titles))


def print_row(*cells: object) -> None:
    """Print one row of the current table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def format_ratio(numerator: float, denominator: float) -> str:
    """Return the ratio to three significant digits, or a hyphen if noise has made a time non-positive."""
    if min(numerator, denominator) <= 0:
        return "-"
    ratio = numerator / denominator
    return f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.1f}x"
