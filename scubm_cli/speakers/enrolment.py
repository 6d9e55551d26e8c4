"""MAP enrolment, with or without channel compensation.

The SC-UBM paper (see `speakers.vtln`) adapts only the means, in 2 passes with a relevance factor of 16 (Section 6).
"""

from collections.abc import Iterable
from itertools import chain, islice, repeat

import numpy as np

from scubm_cli.gmm.adapt import adapt_means
from scubm_cli.gmm.estep import MIN_SHORTLIST_COMPONENTS, NO_PRESELECTION, Aligner
from scubm_cli.gmm.model import Gmm, Stats
from scubm_cli.speakers.channel import BaumWelchStats, EigenchannelCompensator
from scubm_cli.validation import as_reiterable, check_integer

_MAX_SHORTLISTED_BLOCKS = 16  # Bounds the memory. Later blocks use all components in each pass.


def adapt_from_stats(
    prior: Gmm, recordings: Iterable[BaumWelchStats], relevance: float, channel: EigenchannelCompensator | None
) -> Gmm:
    """Return `prior` MAP-adapted to the statistics of `recordings`, compensated by `channel` if given."""
    counts = np.zeros(prior.size)
    offsets = np.zeros(prior.means.shape)
    for stats in recordings:
        stats.check_shape(prior.means.shape)
        counts += stats.counts.sum(axis=0)
        offsets += (channel.compensate_stats(stats) if channel else stats).offsets.sum(axis=0)
    sums = offsets * np.sqrt(prior.variances) + counts[:, None] * prior.means
    return adapt_means(prior, Stats(counts, sums, np.empty((prior.size, 0)), 0.0, 0), relevance)


def enrol(ubm_aligner: Aligner, speech: Iterable[np.ndarray], relevance: float, passes: int) -> Gmm:
    """Return the UBM MAP-adapted to the (T, D) blocks of `speech`, with the relevance factor `relevance`.

    Each pass after the first realigns with the adapted model, and keeps the UBM as the prior.
    """
    check_integer("passes", passes, 1)
    speech = as_reiterable(speech) if passes > 1 else speech
    prior = ubm_aligner.gmm
    aligner = ubm_aligner
    shortlists = []
    if passes > 1 and ubm_aligner.beam < np.inf and prior.size >= MIN_SHORTLIST_COMPONENTS:
        # Adaptation moves the means too little to bring other components near a frame.
        first_blocks = islice(speech, _MAX_SHORTLISTED_BLOCKS)
        shortlists = list(map(ubm_aligner.find_shortlists, first_blocks))
    for pass_index in range(passes):
        blocks = zip(speech, chain(shortlists, repeat(NO_PRESELECTION)), strict=False)
        block_stats = (aligner.stats(block, preselect=preselect) for block, preselect in blocks)
        stats = sum(block_stats, Stats.create_zeros(prior))
        model = adapt_means(prior, stats, relevance)
        if pass_index + 1 < passes:
            aligner = Aligner(model, ubm_aligner.beam)
    return model


def enrol_compensated(
    ubm_aligner: Aligner,
    recordings: Iterable[np.ndarray],
    relevance: float,
    passes: int,
    channel: EigenchannelCompensator,
) -> Gmm:
    """Like `enrol`, but remove each recording's channel shift from its statistics."""
    check_integer("passes", passes, 1)
    recordings = as_reiterable(recordings) if passes > 1 else recordings
    prior = ubm_aligner.gmm
    aligner = ubm_aligner
    for pass_index in range(passes):
        stats = (BaumWelchStats.from_stats([aligner.stats(frames)], prior) for frames in recordings)
        model = adapt_from_stats(prior, stats, relevance, channel)
        if pass_index + 1 < passes:
            aligner = Aligner(model, ubm_aligner.beam)
    return model
