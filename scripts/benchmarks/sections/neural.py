"""`extract-embeddings` beside a plain onnxruntime loop that computes the same embeddings."""

import os
import shlex
import sys
from pathlib import Path

import numpy as np
from measurement import ROOT, Command, measure_interleaved
from tables import format_ratio, print_header, print_row
from workloads import SAMPLE_RATE, concatenate_audio, read_sets, split_audio, write_recordings
from workspace import Workspace

from scubm_cli.io.archive import Archive

_AUDIO_SECONDS = 600
_BUDGET_SECONDS = 15


def _compute_largest_difference() -> float:
    """Return the largest difference between an element of out.h5 and the same element of out.npz."""
    archive = Archive(Path("out.h5"))
    with np.load("out.npz") as loop_embeddings:
        expected = np.array([loop_embeddings[utterance_id] for utterance_id in archive.read_strings("utterances")])
    return np.abs(archive.read("vectors") - expected).max()


def _compare_extraction(label: str, arguments: str) -> None:
    """Print one row. Both programs take `arguments`: options, the model and a data directory."""
    loop = shlex.join([sys.executable, str(ROOT / "scripts/benchmarks/peers/onnx_loop.py")])
    cells = []
    for thread_option in ("--threads 1", ""):
        commands = [
            Command(f"{loop} {thread_option} {arguments} out.npz", "out.npz"),
            Command(f"scubm extract-embeddings {thread_option} {arguments} out.h5", "out.h5"),
        ]
        loop_seconds, seconds = (run.wall_seconds for run in measure_interleaved(commands, _BUDGET_SECONDS))
        cells += [f"{loop_seconds:.2f} / {seconds:.2f}", format_ratio(loop_seconds, seconds)]
    print_row(label, *cells, f"{_compute_largest_difference():.0e}")


def run_section(workspace: Workspace) -> None:
    """Print wall seconds with start-up, for the same audio as short, medium and long files."""
    audio_seconds = max(workspace.scale_count(_AUDIO_SECONDS), 20)
    ((labels, samples),) = concatenate_audio("audio", read_sets(workspace.prepare_corpus())["enroll"][:40], 1)
    recordings = [(labels, np.resize(samples, audio_seconds * SAMPLE_RATE))]
    for file_seconds in {2, 20, audio_seconds}:
        write_recordings(Path(f"files{file_seconds}"), split_audio(recordings, file_seconds))
    print_header(
        "Neural embeddings",
        f"{audio_seconds} s of audio as",
        "One thread: loop / scubm, s",
        "Speed-up",
        f"{os.process_cpu_count()} cores: loop / scubm, s",
        "Speed-up",
        "Largest difference",
    )
    model = shlex.quote(str(workspace.options.model))
    _compare_extraction("2 s files", f"--no-vad {model} files2")
    _compare_extraction("20 s files", f"--no-vad {model} files20")
    _compare_extraction("20 s files, with VAD", f"--vad {model} files20")
    _compare_extraction("One file", f"--no-vad {model} files{audio_seconds}")
