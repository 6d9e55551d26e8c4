"""Feature archives, and the utterance table that they share with statistics archives."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from scubm_cli.compute.parallel import split_batches
from scubm_cli.errors import InputError
from scubm_cli.frontend.settings import MUST_MATCH
from scubm_cli.gmm import TASK_FRAMES
from scubm_cli.io.archive import Archive, ArchiveWriter

Rows = Sequence[int] | np.ndarray  # Indices into an utterance table.


class Reiterable[Item]:
    """An iterable that calls `create_iterator` for every pass, so that its items are never all in memory."""

    def __init__(self, create_iterator: Callable[[], Iterator[Item]]) -> None:
        self._create_iterator = create_iterator

    def __iter__(self) -> Iterator[Item]:
        return self._create_iterator()


class UtteranceTable:
    """The utterances of a features or statistics `archive`.

    `ids`, `speakers`, `genders`, `lengths` and `copies` have one element for each utterance. A length is a frame
    count. A copy number is 0 for an original recording, and positive for a copy through a simulated channel.
    """

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.ids = archive.read_strings("utterances")
        self.speakers = archive.read_strings("speakers")
        self.genders = archive.read_strings("genders")
        self.lengths = archive.read("lengths")
        self.copies = archive.read("copies")

    @cached_property
    def by_speaker(self) -> dict[str, list[int]]:
        """The rows of each speaker, sorted by speaker id."""
        speaker_rows = defaultdict(list)
        for row, speaker in enumerate(self.speakers):
            speaker_rows[speaker].append(row)
        return dict(sorted(speaker_rows.items()))

    def count_frames(self, rows: Rows) -> int:
        """Return the total frame count of the utterances at `rows`."""
        return int(self.lengths[np.asarray(rows, np.intp)].sum())

    def split_batches(self, rows: Rows, max_count: int) -> Iterator[slice]:
        """Yield slices of `rows` with at most `max_count` utterances and, for features, about TASK_FRAMES frames."""
        target_frame_count = TASK_FRAMES if self.archive.kind == "features" else np.inf
        return split_batches(self.lengths[np.asarray(rows, np.intp)].tolist(), max_count, target_frame_count)

    def copy_rows(self, rows: Rows, writer: ArchiveWriter) -> None:
        """Append the table's entries at `rows`, without their frames, to `writer`."""
        indices = np.asarray(rows, np.intp)
        add_utterances(
            writer,
            ids=[self.ids[row] for row in rows],
            speakers=[self.speakers[row] for row in rows],
            genders=[self.genders[row] for row in rows],
            lengths=self.lengths[indices],
            copies=self.copies[indices],
        )


def add_utterances(
    writer: ArchiveWriter,
    ids: Sequence[str],
    speakers: Sequence[str],
    genders: Sequence[str],
    lengths: Sequence[int] | np.ndarray,
    copies: Sequence[int] | np.ndarray,
) -> None:
    """Append entries to the utterance table of `writer`. The other parameters are the columns of `UtteranceTable`."""
    writer.add(utterances=ids, speakers=speakers, genders=genders)
    writer.add(lengths=np.asarray(lengths, np.int64), copies=np.asarray(copies, np.int32))


class Features(UtteranceTable):
    """The utterances of a features `archive`. Frames are read on demand, as (frame_count, dim) float32 arrays."""

    def __init__(self, archive: Archive) -> None:
        super().__init__(archive)
        self.dim: int = archive.meta["dim"]
        self._frame_offsets = np.concatenate([[0], np.cumsum(self.lengths)]).tolist()  # (utterance_count + 1,)
        self._frames: np.ndarray | None = None

    def preload_frames(self, max_bytes: int) -> None:
        """Keep every frame in memory for repeated passes, unless they exceed `max_bytes`."""
        if 4 * self.dim * self._frame_offsets[-1] <= max_bytes:
            self._frames = self.archive.read("frames")

    def _read_range(self, start: int, stop: int) -> np.ndarray:
        return self.archive.read("frames", slice(start, stop)) if self._frames is None else self._frames[start:stop]

    def read_frames(self, row: int) -> np.ndarray:
        """Return the frames of the utterance at `row`."""
        return self._read_range(self._frame_offsets[row], self._frame_offsets[row + 1])

    def read_batch(self, rows: Rows) -> list[np.ndarray]:
        """Return the frames of each utterance at `rows`. Consecutive rows take one read, which is faster."""
        if len(rows) > 1 and (np.diff(rows) == 1).all():
            first_row, last_row = rows[0], rows[-1]
            frames = self._read_range(self._frame_offsets[first_row], self._frame_offsets[last_row + 1])
            return np.split(frames, np.cumsum(self.lengths[first_row:last_row]))
        return [self.read_frames(row) for row in rows]

    def _find_frame_ranges(self, rows: Rows) -> list[list[int]]:
        """Return the [start, stop] frame offsets of the utterances at `rows`, with adjacent ranges merged."""
        frame_ranges: list[list[int]] = []
        for row in rows:
            start, stop = self._frame_offsets[row], self._frame_offsets[row + 1]
            if frame_ranges and frame_ranges[-1][1] == start:
                frame_ranges[-1][1] = stop
            else:
                frame_ranges.append([start, stop])
        return frame_ranges

    def _iter_frame_blocks(self, frame_ranges: list[list[int]]) -> Iterator[np.ndarray]:
        buffer = []
        free_frame_count = TASK_FRAMES
        for start, stop in frame_ranges:
            while start < stop:
                frames = self._read_range(start, min(stop, start + free_frame_count))
                buffer.append(frames)
                start += len(frames)
                free_frame_count -= len(frames)
                if free_frame_count == 0:
                    yield buffer[0] if len(buffer) == 1 else np.concatenate(buffer)
                    buffer = []
                    free_frame_count = TASK_FRAMES
        if buffer:
            yield np.concatenate(buffer)

    def stream_frames(self, rows: Rows) -> Reiterable[np.ndarray]:
        """Return the concatenated frames of the utterances at `rows`, in blocks of at most TASK_FRAMES frames."""
        frame_ranges = self._find_frame_ranges(rows)
        return Reiterable(lambda: self._iter_frame_blocks(frame_ranges))

    def sample_frames(self, rows: Rows, target_count: int, rng: np.random.Generator) -> np.ndarray:
        """Return about `target_count` frames of the utterances at `rows`, each selected independently with `rng`."""
        probability = target_count / max(self.count_frames(rows), 1)
        return np.concatenate([block[rng.random(len(block)) < probability] for block in self.stream_frames(rows)])


def get_feature_meta(archive: Archive) -> dict[str, object]:
    """Return the front end's settings and the feature dimension, for the `meta` of an output derived from `archive`."""
    return {"front_end": archive.meta["front_end"], "dim": archive.meta["dim"]}


def _describe_features(archive: Archive, setting_names: Sequence[str]) -> str:
    """Return a phrase such as "39-dimensional features (--ceps=13)"."""
    description = f"{archive.meta['dim']}-dimensional features"
    flags = [f"--{name.replace('_', '-')}={archive.meta['front_end'][name]}" for name in setting_names]
    return f"{description} ({' '.join(flags)})" if flags else description


def check_front_end(features: Archive, model: Archive) -> None:
    """Raise InputError unless `features` has the dimension and front-end settings that `model` was trained on.

    Imported archives record no settings, so only their dimensions are compared.
    """
    actual = features.meta["front_end"]
    expected = model.meta["front_end"]
    mismatched_names = [name for name in MUST_MATCH if actual[name] != expected[name]] if actual and expected else []
    if mismatched_names or features.meta["dim"] != model.meta["dim"]:
        raise InputError(
            f"{features.path} has {_describe_features(features, mismatched_names)}, but {model.path} was trained on "
            f"{_describe_features(model, mismatched_names)}.\n"
            f"Extract them again with the model's settings; `scubm info {model.path}` shows them."
        )
