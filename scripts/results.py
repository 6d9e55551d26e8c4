"""Run the experiments of docs/results.md, and print its tables as Markdown.

CORPORA holds bank-calls, libri-phone and LibriSpeech. A rerun redoes only what changed.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
SC_UBM_SYSTEMS = "baseline-1", "sc-pooled", "sc-random", "sc-vtln", "sc-mllr"
GENDER_SYSTEMS = "baseline-2", "baseline-3", "sc-gender", "sc-vtln-gender", "sc-mllr-gender"
SD_SI_SYSTEMS = "sd-si-baseline", "sd-si", "sd-si-paper"
type Results = dict[str, dict[str, Any]]  # The objects of `eval-det --json`, by system.


@dataclass(frozen=True)
class Condition:
    """A corpus, with the background of another if `background` is given."""

    title: str
    recipe: str
    corpus: str
    background: str | None = None
    has_genders: bool = False
    sd_si_systems: Sequence[str] = SD_SI_SYSTEMS[:2]  # The paper's form takes minutes, so it runs only on real calls.

    def run_systems(self, corpora: Path, experiment: Path, systems: Sequence[str], *options: str) -> None:
        argv = [ROOT / "recipes" / self.recipe / "run.sh", "--corpus", corpora / self.corpus, "--exp", experiment]
        argv += ["--components", "512", "--systems", " ".join(systems), "--stop-stage", "5", *options]
        if self.background:
            argv += ["--background", corpora / self.background]
        subprocess.run(argv, check=True, stdout=sys.stderr)


CONDITIONS = {
    "bank": Condition("bank-calls", "custom", "bank-calls", sd_si_systems=SD_SI_SYSTEMS),
    "phone-to-bank": Condition(
        "bank-calls, mismatched", "custom", "bank-calls", "libri-phone", sd_si_systems=SD_SI_SYSTEMS
    ),
    "phone": Condition("libri-phone", "custom", "libri-phone", has_genders=True),
    "bank-to-phone": Condition("libri-phone, mismatched", "custom", "libri-phone", "bank-calls", sd_si_systems=()),
    "librispeech": Condition("LibriSpeech", "librispeech", "LibriSpeech", has_genders=True),
}


def evaluate_scores(experiment: Path, score_paths: Sequence[Path]) -> Results:
    """Evaluate on the trials of `experiment`, with paired differences from the first of `score_paths`."""
    argv = [sys.executable, "-m", "scubm_cli", "eval-det", "--json", "--people", experiment / "data/people"]
    output = subprocess.check_output([*argv, experiment / "data/trials", *score_paths])
    return {result["name"]: result for result in json.loads(output)}


def run_condition(condition: Condition, corpora: Path, directory: Path) -> tuple[Results, Results]:
    """Return the results on all trials, and those on the SD+SI paper's protocol of ten impostors for each test."""
    systems = [*SC_UBM_SYSTEMS, *(GENDER_SYSTEMS if condition.has_genders else ()), "best"]
    condition.run_systems(corpora, directory / "all", systems)
    score_paths = [directory / f"all/scores/{system}.h5" for system in systems]
    all_trials = evaluate_scores(directory / "all", score_paths)
    if not condition.sd_si_systems:
        return all_trials, {}
    condition.run_systems(corpora, directory / "ten", condition.sd_si_systems, "--impostors", "10")
    sd_si_paths = [directory / f"ten/scores/{system}.h5" for system in condition.sd_si_systems]
    return all_trials, evaluate_scores(directory / "ten", [*sd_si_paths, score_paths[-1]])


def format_cell(result: dict[str, Any] | None) -> str:
    """Return `EER / minDCF`, with an arrow where the paired interval of the EER's difference excludes zero."""
    if result is None:
        return ""
    low, high = result["differences"][0]["eer_interval"] if result["differences"] else (0, 0)
    arrow = " ↓" if high < 0 else " ↑" if low > 0 else ""
    return f"{100 * result['eer']:.2f} / {result['min_dcf_norm']:.2f}{arrow}"


def print_table(systems: Sequence[str], columns: Sequence[Results]) -> None:
    rows = [["System", *(condition.title for condition in CONDITIONS.values())], ["---"] * (1 + len(CONDITIONS))]
    rows += [[f"`{system}`", *(format_cell(results.get(system)) for results in columns)] for system in systems]
    intervals = (results["best"]["eer_interval"] if results else () for results in columns)
    rows.append(["Interval of `best`'s EER", *(" to ".join(f"{100 * end:.1f}" for end in ends) for ends in intervals)])
    print("\n".join("| " + " | ".join(row) + " |" for row in rows), end="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("work_directory", type=Path)
    arguments = parser.parse_args()
    results = [
        run_condition(condition, arguments.corpora.resolve(), arguments.work_directory / name)
        for name, condition in CONDITIONS.items()
    ]
    print_table([*SC_UBM_SYSTEMS, *GENDER_SYSTEMS, "best"], [all_trials for all_trials, _ in results])
    print_table([*SD_SI_SYSTEMS, "best"], [ten_impostors for _, ten_impostors in results])


if __name__ == "__main__":
    main()
