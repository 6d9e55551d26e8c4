"""Estimation of a domain from a cohort and unlabelled target speech, and loading it for enrolment and scoring."""

from dataclasses import dataclass

import numpy as np

from scubm_cli import limits
from scubm_cli.errors import InputError, format_count
from scubm_cli.io.archive import Archive
from scubm_cli.io.domains import add_domains, read_domains
from scubm_cli.io.features import Rows
from scubm_cli.io.models import check_made_from, check_same_input
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.eigenchannels import load_compensator
from scubm_cli.pipeline.speech import ArchivedRecordings, SpeechSource
from scubm_cli.speakers.channel import BaumWelchStats, EigenchannelCompensator
from scubm_cli.speakers.domain import Domain, estimate_domain
from scubm_cli.speakers.recordings import IndexedUbm


@dataclass(frozen=True)
class DomainInputs:
    """The archives of `estimate-domain`. `cohort` and `target` hold statistics or features."""

    ubms: Archive
    cohort: Archive
    target: Archive
    eigenchannels: Archive | None


def _select_original_speech(source: SpeechSource, rows: Rows) -> list[int]:
    """Return those `rows` that have speech and are not copies through simulated channels."""
    return [row for row in rows if source.table.lengths[row] and not source.table.copies[row]]


def _load_stats(
    source: SpeechSource, rows: Rows, ubm: IndexedUbm, compensator: EigenchannelCompensator | None
) -> BaumWelchStats:
    batches = ArchivedRecordings(source, rows).iter_stats(ubm)
    batches = list(map(compensator.compensate_stats, batches) if compensator else batches)
    counts = np.concatenate([batch.counts for batch in batches])
    return BaumWelchStats(counts, np.concatenate([batch.offsets for batch in batches]))


def estimate_domains(relevance: float, inputs: DomainInputs, context: StepContext) -> str:
    """Write the domain of `inputs.target` under each UBM. `relevance` is that of the enrolment, in frames."""
    cohort = SpeechSource(inputs.ubms, inputs.cohort)
    target = SpeechSource(inputs.ubms, inputs.target)
    compensator = load_compensator(inputs.eigenchannels, inputs.ubms)
    cohort_rows = _select_original_speech(cohort, range(len(cohort.table.ids)))
    if not 0 < len(cohort_rows) <= limits.DOMAIN_COHORT:
        raise InputError(
            f"{inputs.cohort.path} has {format_count(len(cohort_rows), 'utterance')} with speech, expected 1 to "
            f"{limits.DOMAIN_COHORT}. Make it with select-cohort."
        )
    cohort_speakers = np.array(cohort.table.speakers)[cohort_rows]
    speaker_rows = [_select_original_speech(target, rows) for rows in target.table.by_speaker.values()]
    speaker_rows = [rows for rows in speaker_rows if rows and inputs.target.id != inputs.cohort.id]
    domains = [
        estimate_domain(
            ubm.gmm,
            _load_stats(cohort, cohort_rows, ubm, compensator),
            cohort_speakers,
            (_load_stats(target, rows, ubm, compensator) for rows in speaker_rows),
            relevance,
        )
        for ubm in cohort.ubms
    ]
    meta = {
        "background": inputs.ubms.id,
        "eigenchannels": inputs.eigenchannels and inputs.eigenchannels.id,
        "cohort": inputs.cohort.id,
    }
    with context.create_archive(meta) as writer:
        add_domains(writer, domains)
    shrinkage = np.mean([domain.shrinkage for domain in domains])
    return f"{format_count(len(speaker_rows), 'target speaker')}, whose shift is scaled by {shrinkage:.2f}"


def load_domains(
    domain_archive: Archive | None, ubm_archive: Archive, channel_archive: Archive | None, speech_archive: Archive
) -> list[Domain] | None:
    """Return the domains of `domain_archive`, if given, as they apply to the speech in `speech_archive`."""
    if domain_archive is None:
        return None
    check_made_from(domain_archive, ubm_archive)
    check_same_input(domain_archive, "eigenchannels", channel_archive)
    domains = read_domains(domain_archive)
    if speech_archive.id == domain_archive.meta["cohort"]:
        return [domain.drop_shift() for domain in domains]
    return domains
