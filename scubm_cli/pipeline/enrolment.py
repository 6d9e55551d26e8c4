"""Enrolment of every speaker of an archive, by MAP or SD+SI."""

import logging
from dataclasses import dataclass

import numpy as np

from scubm_cli.compute.parallel import map_ordered
from scubm_cli.errors import format_count
from scubm_cli.gmm.model import Gmm
from scubm_cli.io.archive import Archive, ArchiveWriter, Provenance, compute_digest
from scubm_cli.io.features import get_feature_meta
from scubm_cli.io.models import add_gmms
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.domains import load_domains
from scubm_cli.pipeline.eigenchannels import load_compensator
from scubm_cli.pipeline.progress import iter_with_progress, warn_no_speech
from scubm_cli.pipeline.speech import ArchivedRecordings, SpeechSource
from scubm_cli.speakers.domain import CentredGmm
from scubm_cli.speakers.enrollers import Enroller, MapConfig, SdSiConfig, create_enroller

log = logging.getLogger(__name__)

type _Task = tuple[list[int], int | None]  # A model's rows, and its UBM's index or None to select it.


@dataclass(frozen=True)
class EnrolmentConfig:
    """The enrolment `method`. With `as_cohort`, each utterance gets a model under every UBM of the set."""

    method: MapConfig | SdSiConfig
    as_cohort: bool


def get_method_options(provenance: Provenance) -> dict[str, object]:
    """Return the serialized enrolment options that speaker models and their cohort models share."""
    return {key: value for key, value in provenance.options.items() if key != "as_cohort"}


def _list_tasks(source: SpeechSource, as_cohort: bool, context: StepContext) -> list[_Task]:
    if not as_cohort:
        return [(rows, None) for rows in source.select_shard_speakers(context)]
    rows = range(len(source.table.ids))[context.compute_shard_slice(source.table.lengths)]
    return [([row], ubm.index) for row in rows for ubm in source.ubms]


def _add_models(writer: ArchiveWriter, enroller: Enroller, models: list[Gmm]) -> None:
    """Append `models`. An empty list creates the datasets, which an empty shard needs."""
    if enroller.form.is_sd_si:
        add_gmms(writer, models, enroller.priors[0])
    else:
        means = np.array([model.means for model in models], np.float32)
        writer.add(means=means.reshape(-1, *enroller.priors[0].means.shape))
    if enroller.domains:
        biases = np.array([model.biases for model in models if isinstance(model, CentredGmm)], np.float32)
        writer.add(biases=biases.reshape(-1, enroller.priors[0].size))


def enrol_speakers(
    config: EnrolmentConfig,
    ubm_archive: Archive,
    speech_archive: Archive,
    channel_archive: Archive | None,
    context: StepContext,
    domain_archive: Archive | None = None,
) -> str:
    """Write a model for each speaker in this shard of `speech_archive`, which holds features or statistics."""
    source = SpeechSource(ubm_archive, speech_archive, config.method.beam)
    table = source.table
    compensator = load_compensator(channel_archive, ubm_archive)
    domains = load_domains(domain_archive, ubm_archive, channel_archive, speech_archive)
    enroller = create_enroller(config.method, source.ubm_set, compensator, context.threads, domains=domains)
    tasks = _list_tasks(source, config.as_cohort, context)
    speakers = [table.speakers[rows[0]] for rows, _ in tasks]
    genders = [table.genders[rows[0]] for rows, _ in tasks]
    names = [table.ids[rows[0]] for rows, _ in tasks] if config.as_cohort else speakers
    lengths = np.array([table.count_frames(rows) for rows, _ in tasks], np.int64)

    def run_task(task: _Task) -> tuple[int, Gmm]:
        rows, ubm_index = task
        if ubm_index is None:
            ubm_index = source.select_ubm(rows).index
        return ubm_index, enroller.enrol_speaker(ArchivedRecordings(source, rows), ubm_index)

    feature_meta = get_feature_meta(ubm_archive)
    ubm_size = source.ubms[0].gmm.size
    meta = {
        **feature_meta,
        "background": ubm_archive.id,
        "form": enroller.form.name,
        "eigenchannels": channel_archive and channel_archive.id,
        "domain": domain_archive and domain_archive.id,
        # Equal for models that were enrolled by the same method, whoever the speakers are.
        "system": compute_digest([feature_meta, ubm_size, get_method_options(context.provenance), bool(compensator)]),
    }
    with context.create_archive(meta) as writer:
        add_gmms(writer, enroller.bases, enroller.bases[0], "base_", "same")
        if enroller.form.is_sd_si and enroller.form.is_mean_adapted:
            add_gmms(writer, enroller.priors, enroller.priors[0], "average_", "same")
        _add_models(writer, enroller, [])
        ubm_indices = []
        for ubm_index, model in iter_with_progress(map_ordered(run_task, tasks, context.threads), len(tasks), "models"):
            ubm_indices.append(ubm_index)
            _add_models(writer, enroller, [model])
        writer.add(models=names, speakers=speakers, genders=genders)
        writer.add(lengths=lengths, backgrounds=np.array(ubm_indices, np.int32))

    silent_names = [name for name, length in zip(names, lengths, strict=True) if not length]
    warn_no_speech(silent_names, "model", "Their trials will score 0.")
    unclustered = set(speakers) - source.ubm_set.members.keys()
    if source.ubm_set.route == "cluster" and not config.as_cohort and unclustered:
        log.info("Assigned %s to the most likely UBM.", format_count(len(unclustered), "unclustered speaker"))
    return (
        f"{format_count(len(tasks), 'model')} from {format_count(int(lengths.sum()), 'frame')}, "
        f"{len(silent_names)} with no speech"
    )
