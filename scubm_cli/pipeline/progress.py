"""Progress and warnings of a running step."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from scubm_cli.errors import format_count, format_examples

log = logging.getLogger("scubm_cli")
_LOG_INTERVAL_SECONDS = 10


def iter_with_progress[Item](
    items: Iterable[Item], total: int, unit: str, size: Callable[[Item], int] = lambda item: 1
) -> Iterator[Item]:
    """Yield `items`, with a progress bar on a terminal and periodic log lines elsewhere.

    `total` and the `size` of each item are counts of `unit`, a plural noun.
    """
    if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        from tqdm import tqdm

        with tqdm(total=total, unit=f" {unit}", leave=False, unit_scale=total > 10_000) as progress_bar:
            for item in items:
                yield item
                progress_bar.update(size(item))
        return
    completed_count = 0
    last_log_time = time.monotonic()
    for item in items:
        yield item
        completed_count += size(item)
        if time.monotonic() - last_log_time > _LOG_INTERVAL_SECONDS:
            log.info("%d of %d %s", completed_count, total, unit)
            last_log_time = time.monotonic()


def warn_no_speech(names: Sequence[str], noun: str, consequence: str = "") -> None:
    """Warn that `names`, if any, have no speech. `noun` is singular, and `consequence` is a sentence."""
    if names:
        subject = format_count(len(names), f"{noun} has", f"{noun}s have")
        log.warning(f"{subject} no speech: {format_examples(names, 20)}. {consequence}".rstrip())
