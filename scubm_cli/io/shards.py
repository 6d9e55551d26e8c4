"""Splits work into jobs, and merges the shards that the jobs write."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from scubm_cli.errors import InputError, format_count, format_examples
from scubm_cli.io.archive import Archive, ArchiveWriter, Provenance, create_archive
from scubm_cli.io.atomic import make_relative_path
from scubm_cli.io.outputs import check_replaceable

_MIN_WEIGHT = 1e-3  # Added to every length, so that items of length 0 are distributed too.


def compute_shard_slice(lengths: Sequence[float] | np.ndarray, job: tuple[int, int]) -> slice:
    """Return the items that `job`, which is (K, N), processes. `lengths` has the cost of each item.

    The N slices have about equal total length. They are contiguous, so the concatenated shards are in input order.
    """
    job_number, job_count = job
    weights = np.asarray(lengths, np.float64) + _MIN_WEIGHT
    midpoints = (np.cumsum(weights) - weights / 2) / max(weights.sum(), _MIN_WEIGHT)  # Fractions of the total.
    start, stop = np.searchsorted(midpoints, [(job_number - 1) / job_count, job_number / job_count]).tolist()
    return slice(start, stop)


def _check_complete_run(shards: Sequence[Archive]) -> None:
    """Require exactly one shard from each job of one run."""
    first_shard = shards[0]
    _, expected_job_count = first_shard.origin.job
    paths_by_job: dict[int, Path] = {}
    for shard in shards:
        job_number, job_count = shard.origin.job
        if shard.origin.run_id != first_shard.origin.run_id or job_count != expected_job_count:
            raise InputError(
                f"{shard.path} and {first_shard.path} come from different runs: their command, options, inputs or "
                "job count differ. Run the stale job again."
            )
        if job_number in paths_by_job:
            raise InputError(
                f"Job {job_number}/{job_count} is repeated: {paths_by_job[job_number]} and {shard.path}. Give it once."
            )
        paths_by_job[job_number] = shard.path
    missing_jobs = [str(number) for number in range(1, expected_job_count + 1) if number not in paths_by_job]
    if missing_jobs:
        raise InputError(
            f"Got {format_count(len(shards), 'shard')}, expected {expected_job_count}. "
            f"Run what is missing: job {format_examples(missing_jobs)}."
        )


def _build_merged_provenance(shard: Archive, output: Path) -> Provenance:
    """Return the provenance of `shard` as that of a single job, with input paths relative to `output`."""
    inputs = {
        role: {**source, "path": make_relative_path(shard.get_input_path(role), output)}
        for role, source in shard.origin.inputs.items()
    }
    return replace(shard.origin, job=(1, 1), inputs=inputs)


def _merge_datasets(paths: Sequence[Path], writer: ArchiveWriter) -> None:
    """Combine the datasets of the shards at `paths`, which are in job order, by their merge rules."""
    sums: dict[str, np.ndarray] = {}
    for index, path in enumerate(paths):
        shard = Archive(path, shard=True)
        for name, rule in shard.merge_rules.items():
            if rule == "sum":
                sums[name] = sums.get(name, 0) + shard.read(name)
            elif rule == "stack" or index == 0:
                for block in shard.iter_blocks(name):
                    writer.add(rule, **{name: block})
    writer.add("sum", **sums)


def merge_shards(paths: Sequence[Path], output: Path, origin: Provenance | None = None) -> Archive:
    """Merge the shards of one run, at `paths` in any order, and return the archive written to `output`.

    `origin` replaces the shards' provenance, for shards that are an intermediate result of another command.
    """
    # Only one shard is open at a time, since their count can exceed the limit on open files.
    headers = [Archive(path, shard=True).close() for path in paths]
    _check_complete_run(headers)
    headers.sort(key=lambda header: header.origin.job)
    first_header = headers[0]
    provenance = origin or _build_merged_provenance(first_header, output)
    with create_archive(output, first_header.kind, provenance, first_header.meta) as writer:
        _merge_datasets([header.path for header in headers], writer)
        writer.add_upstream_cost(*headers)
    return Archive(output, shard=True)


def check_and_merge_shards(paths: Sequence[Path], output: Path) -> Archive:
    """Call `merge_shards` if the overwrite rule allows an archive of the shards' kind at `output`."""
    check_replaceable(output, Archive(paths[0], shard=True).close().kind)
    return merge_shards(paths, output)
