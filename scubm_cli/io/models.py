"""Archives of UBM sets, speaker models and accumulated statistics."""

from collections.abc import Iterator, Sequence

import numpy as np

from scubm_cli.errors import InputError
from scubm_cli.gmm.model import Gmm, Stats
from scubm_cli.io.archive import Archive, ArchiveWriter, MergeRule
from scubm_cli.speakers.domain import CentredGmm
from scubm_cli.speakers.model_set import MODEL_FORMS, ModelSet
from scubm_cli.speakers.ubm_set import UbmSet


def add_gmms(
    writer: ArchiveWriter, gmms: Sequence[Gmm], template: Gmm, prefix: str = "", rule: MergeRule = "stack"
) -> None:
    """Append `gmms` to the datasets `weights`, `means` and `variances`, with `prefix` before those names.

    `template` has the shape of each GMM, which a job with no GMMs must also record. `rule` is the merge rule.
    """
    component_count, dim = template.means.shape
    weights = np.array([gmm.weights for gmm in gmms], np.float64).reshape(-1, component_count)
    means = np.array([gmm.means for gmm in gmms], np.float64).reshape(-1, component_count, dim)
    variances = np.array([gmm.variances for gmm in gmms], np.float64).reshape(-1, component_count, dim)
    writer.add(rule, **{f"{prefix}weights": weights, f"{prefix}means": means, f"{prefix}variances": variances})


def read_gmms(archive: Archive, prefix: str = "") -> list[Gmm]:
    """Return the GMMs that `add_gmms` wrote with this `prefix`."""
    weights = archive.read(f"{prefix}weights")
    means = archive.read(f"{prefix}means")
    variances = archive.read(f"{prefix}variances")
    return [Gmm(weights=weights[row], means=means[row], variances=variances[row]) for row in range(len(weights))]


def add_ubm(writer: ArchiveWriter, gmm: Gmm) -> None:
    """Write a UBM set whose only member is `gmm`, with the name "ubm" and no gender."""
    writer.add(names=["ubm"], genders=[""])
    add_gmms(writer, [gmm], gmm)


def read_backgrounds(archive: Archive) -> UbmSet:
    """Return the UBM set in `archive`, whose kind is `background`."""
    route = archive.meta["route"]
    speaker_to_index = {}
    if route == "cluster":
        speaker_to_index = dict(zip(archive.read_strings("members"), archive.read("member_of").tolist(), strict=True))
    names = archive.read_strings("names")
    genders = archive.read_strings("genders")
    return UbmSet(read_gmms(archive), names, genders, route, speaker_to_index)


def check_made_from(archive: Archive, ubm_archive: Archive) -> None:
    """Raise InputError unless `archive` was computed with the UBM set in `ubm_archive`."""
    if (actual_id := archive.meta["background"]) != ubm_archive.id:
        raise InputError(
            f"{archive.path} was computed with another UBM set: {actual_id}, expected {ubm_archive.id} "
            f"(from {ubm_archive.path}). Use the one that `scubm info {archive.path}` names, or recompute it."
        )


def check_same_input(archive: Archive, option: str, given: Archive | None) -> None:
    """Raise InputError unless `archive` was computed with `given` as its `--option`, such as "eigenchannels"."""
    expected_id = archive.meta.get(option)
    if (actual_id := given and given.id) != expected_id:
        raise InputError(
            f"{archive.path} was computed with other --{option}: expected {expected_id or 'none'}, "
            f"got {actual_id or 'none'}. Give both steps the same."
        )


def add_stats(writer: ArchiveWriter, stats: Sequence[Stats]) -> None:
    """Write one row for each of `stats`, which `merge` adds across shards."""
    writer.add(
        "sum",
        counts=np.array([row.counts for row in stats]),
        sums=np.array([row.sums for row in stats]),
        squares=np.array([row.squares for row in stats]),
        log_likelihood=np.array([row.log_likelihood for row in stats]),
        frames=np.array([row.frames for row in stats]),
    )


def read_stats(archive: Archive) -> list[Stats]:
    """Return the statistics that `add_stats` wrote."""
    counts = archive.read("counts")
    sums = archive.read("sums")
    squares = archive.read("squares")
    log_likelihoods = archive.read("log_likelihood")
    frame_counts = archive.read("frames")
    return [
        Stats(
            counts=counts[row],
            sums=sums[row],
            squares=squares[row],
            log_likelihood=log_likelihoods[row],
            frames=frame_counts[row],
        )
        for row in range(len(counts))
    ]


class Models:
    """The speaker models in `archive`, whose parameters are read one model at a time.

    `form` says how they are parameterised. `names`, `speakers`, `genders`, `frames` (the enrolment frame
    count) and `backgrounds` (an index into the UBM set) have one element for each model.
    """

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.form = MODEL_FORMS[archive.meta["form"]]
        self.names = archive.read_strings("models")
        self.speakers = archive.read_strings("speakers")
        self.genders = archive.read_strings("genders")
        self.frames = archive.read("lengths")
        self.backgrounds = archive.read("backgrounds")
        self._base_gmms = read_gmms(archive, "base_")  # The UBMs for MAP, or the shared parts for SD+SI.

    def iter_stored(self, rows: Sequence[int] | np.ndarray) -> Iterator[Gmm]:
        """Yield the MAP model, or the speaker part of the SD+SI model, at each index in `rows`."""
        for row in rows:
            means = self.archive.read("means", row)
            if not self.form.is_sd_si:
                ubm = self._base_gmms[self.backgrounds[row]]
                if self.archive.meta.get("domain"):
                    yield CentredGmm(ubm.weights, means, ubm.variances, self.archive.read("biases", row))
                else:
                    yield Gmm(ubm.weights, means, ubm.variances)
            else:
                yield Gmm(self.archive.read("weights", row), means, self.archive.read("variances", row))

    def build_model_set(self) -> ModelSet:
        """Return the models in the form that scorers take."""
        component_count = self._base_gmms[0].size
        priors = self._base_gmms
        if self.form.is_sd_si:
            component_count *= self.archive.get_shape("means")[1]
            priors = read_gmms(self.archive, "average_") if self.form.is_mean_adapted else []
        return ModelSet(self.form, component_count, self.backgrounds, self.iter_stored, self._base_gmms, priors)
