"""The cost of compressed audio in a whole recipe: `best` on bank-calls, on all cores."""

from measurement import build_recipe_command, measure_interleaved
from shorten import write_shorten
from tables import format_ratio, print_header, print_row
from workloads import write_m4a
from workspace import Workspace


def run_section(workspace: Workspace) -> None:
    """Print a row for each codec, with its ratios to PCM."""
    corpus_by_codec = {
        "PCM WAV": workspace.prepare_encoded_corpus("bank-calls"),
        "Ogg Opus, as distributed": workspace.prepare_corpus("bank-calls"),
        "AAC in M4A": workspace.prepare_encoded_corpus("bank-calls", write_m4a),
        "Shorten SPHERE": workspace.prepare_encoded_corpus("bank-calls", write_shorten),
    }
    commands = [build_recipe_command(f"--corpus {corpus} --systems best") for corpus in corpus_by_codec.values()]
    measurements = measure_interleaved(commands)
    pcm = measurements[0]
    print_header("Codecs", "`best` on bank-calls as", "CPU, s", "Ratio to PCM", "Wall, s", "Ratio to PCM")
    for codec, measurement in zip(corpus_by_codec, measurements, strict=True):
        print_row(
            codec,
            f"{measurement.cpu_seconds:.1f}",
            format_ratio(measurement.cpu_seconds, pcm.cpu_seconds),
            f"{measurement.wall_seconds:.1f}",
            format_ratio(measurement.wall_seconds, pcm.wall_seconds),
        )
