"""Speech under a UBM set, read from an archive of features or of statistics."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from scubm_cli.compute.parallel import map_ordered
from scubm_cli.errors import InputError, format_count
from scubm_cli.gmm import BEAM
from scubm_cli.io.archive import Archive
from scubm_cli.io.features import Features, Reiterable, Rows, UtteranceTable, check_front_end
from scubm_cli.io.models import check_made_from, read_backgrounds
from scubm_cli.pipeline.context import StepContext
from scubm_cli.pipeline.progress import iter_with_progress
from scubm_cli.speakers.channel import BaumWelchStats
from scubm_cli.speakers.recordings import IndexedUbm, compute_baum_welch_stats, index_ubms, select_ubm

_MAX_BATCH_VALUES = 1 << 21  # First-order statistics in a batch.
_MAX_BATCH_UTTERANCES = 256


@dataclass(frozen=True, kw_only=True)
class AlignmentConfig:
    """The settings of a step that only runs an E-step: its pruning `beam`, in nats."""

    beam: float


class SpeechSource:
    """The utterances of `speech_archive`, checked against the UBM set of `ubm_archive`.

    Attributes:
        ubm_set: The UBM set.
        ubms: Its members, which align with `beam`.
        table: The utterances' ids, speakers, genders and frame counts.
        batch_size: The maximum number of utterances whose statistics are in memory together.
    """

    def __init__(self, ubm_archive: Archive, speech_archive: Archive, beam: float = BEAM) -> None:
        self.table: UtteranceTable
        if speech_archive.kind == "stats":
            check_made_from(speech_archive, ubm_archive)
            self.table = UtteranceTable(speech_archive)
        else:
            check_front_end(speech_archive, ubm_archive)
            self.table = Features(speech_archive)
        self.ubm_set = read_backgrounds(ubm_archive)
        self.ubms = index_ubms(self.ubm_set, beam)
        self.batch_size = max(1, min(_MAX_BATCH_VALUES // self.ubms[0].gmm.means.size, _MAX_BATCH_UTTERANCES))

    @property
    def features(self) -> Features:
        """The table with its frames. It is an error if the archive holds statistics."""
        if not isinstance(self.table, Features):
            raise InputError(
                f"{self.table.archive.path} holds statistics, which serve only one pass of map-adapt (--passes 1) "
                "and --method linear or cosine. Otherwise give the features."
            )
        return self.table

    def select_shard_speakers(self, context: StepContext) -> list[list[int]]:
        """Return the rows of each speaker in this shard."""
        speaker_rows = list(self.table.by_speaker.values())
        for rows in speaker_rows:  # A missing gender fails before any work is done.
            self._find_candidate_ubms(rows)
        return speaker_rows[context.compute_shard_slice([self.table.count_frames(rows) for rows in speaker_rows])]

    def select_ubm(self, rows: Rows) -> IndexedUbm:
        """Return the UBM assigned to the speaker of `rows`, or the most likely one if they were not clustered."""
        return select_ubm(ArchivedRecordings(self, rows), self._find_candidate_ubms(rows))

    def _find_candidate_ubms(self, rows: Rows) -> list[IndexedUbm]:
        indices = self.ubm_set.find_candidates(self.table.speakers[rows[0]], self.table.genders[rows[0]])
        return [self.ubms[index] for index in indices]


@dataclass(frozen=True, eq=False)
class ArchivedRecordings:
    """The utterances at `rows` of `source`, read on demand. It implements `speakers.recordings.Recordings`."""

    source: SpeechSource
    rows: Rows

    @property
    def has_frames(self) -> bool:
        return isinstance(self.source.table, Features)

    def count_frames(self) -> int:
        return self.source.table.count_frames(self.rows)

    def iter_frames(self) -> Iterable[np.ndarray]:
        read_batch = self.source.features.read_batch
        return Reiterable(lambda: chain.from_iterable(map(read_batch, self._iter_batches())))

    def iter_blocks(self) -> Iterable[np.ndarray]:
        return self.source.features.stream_frames(self.rows)

    def iter_stats(self, ubm: IndexedUbm) -> Iterable[BaumWelchStats]:
        return Reiterable(lambda: (self._load_stats(rows, ubm) for rows in self._iter_batches()))

    def compute_log_likelihood(self, ubm: IndexedUbm) -> float:
        if self.has_frames:
            return ubm.aligner.accumulate_stats(self.iter_blocks()).log_likelihood
        return self.source.table.archive.read("log_likelihoods", np.asarray(self.rows))[:, ubm.index].sum()

    def _iter_batches(self) -> Iterator[Rows]:
        return (self.rows[batch] for batch in self.source.table.split_batches(self.rows, self.source.batch_size))

    def _load_stats(self, rows: Rows, ubm: IndexedUbm) -> BaumWelchStats:
        if self.has_frames:
            return compute_baum_welch_stats(self.source.features.read_batch(rows), ubm)
        contiguous_runs = np.split(np.asarray(rows), np.flatnonzero(np.diff(rows) != 1) + 1)

        def read_dataset(name: str) -> np.ndarray:
            archive = self.source.table.archive
            blocks = [archive.read(name, (slice(run[0], run[-1] + 1), ubm.index)) for run in contiguous_runs]
            return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

        return BaumWelchStats(read_dataset("counts"), read_dataset("offsets"))


def collect_stats(config: AlignmentConfig, ubm_archive: Archive, feature_archive: Archive, context: StepContext) -> str:
    """Write the statistics of each utterance in this shard, under every UBM of the set."""
    source = SpeechSource(ubm_archive, feature_archive, config.beam)
    features = source.features
    rows = np.arange(len(features.ids))[context.compute_shard_slice(features.lengths)]

    def compute_datasets(batch: slice) -> dict[str, np.ndarray]:
        utterances = features.read_batch(rows[batch])
        normalised_stats = []
        log_likelihoods = []
        for ubm in source.ubms:
            utterance_stats = [ubm.aligner.stats(frames) for frames in utterances]
            normalised_stats.append(BaumWelchStats.from_stats(utterance_stats, ubm.gmm))
            log_likelihoods.append([stats.log_likelihood for stats in utterance_stats])
        return {
            "counts": np.stack([stats.counts for stats in normalised_stats], axis=1),
            "offsets": np.stack([stats.offsets for stats in normalised_stats], axis=1),
            "log_likelihoods": np.array(log_likelihoods).T,
        }

    ubm_count = len(source.ubms)
    component_count, dim = source.ubms[0].gmm.means.shape
    with context.create_archive({"background": ubm_archive.id}) as writer:
        features.copy_rows(rows, writer)
        writer.add(  # An empty shard needs the datasets too.
            counts=np.empty((0, ubm_count, component_count), np.float32),
            offsets=np.empty((0, ubm_count, component_count, dim), np.float32),
            log_likelihoods=np.empty((0, ubm_count)),
        )
        batches = map_ordered(compute_datasets, features.split_batches(rows, source.batch_size), context.threads)
        for datasets in iter_with_progress(batches, len(rows), "utterances", lambda batch: len(batch["counts"])):
            writer.add("stack", **datasets)
    return f"{format_count(len(rows), 'utterance')} under {format_count(ubm_count, 'UBM')}"
