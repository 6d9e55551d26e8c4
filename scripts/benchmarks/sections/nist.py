"""The NIST recipes from audio to DET, on mock discs of the evaluations' sizes. It needs 9 GB of disk.

The calls are concatenated from libri-phone and their labels are arbitrary, so only time and memory are meaningful.
"""

import shutil
from pathlib import Path

import numpy as np
import soundfile
from measurement import MEASUREMENT_TITLES, ROOT, build_recipe_command
from tables import format_ratio, print_header, print_row
from workloads import SAMPLE_RATE, read_samples, read_sets
from workspace import Workspace

from scubm_cli.io.atomic import write_text

_DISCS = Path("discs")
_SEXES = "male", "female"


class _DiscWriter:
    """Writes mock corpora under `_DISCS`. Each `write_sre*` method returns its recipe's options."""

    def __init__(self, workspace: Workspace) -> None:
        self._sets = read_sets(workspace.prepare_encoded_corpus())
        self._scale_count = workspace.scale_count
        self._rng = np.random.default_rng(0)

    def _write_calls(self, directory: str, set_name: str, call_count: int, seconds: int, has_pauses: bool) -> list[str]:
        """Write calls made of random utterances of a set, and return their ids. Even indices are male.

        With `has_pauses`, each utterance is followed by line noise of the same length.
        """
        turns = list(map(read_samples, self._sets[set_name]))
        call_ids = [f"{set_name}{index}" for index in range(self._scale_count(call_count))]
        for index, call_id in enumerate(call_ids):
            samples = self._rng.integers(-20, 21, seconds * SAMPLE_RATE, np.int16)  # The noise makes every file unique.
            offset = 0
            while offset < len(samples):
                turn = turns[self._rng.integers(len(turns))][: len(samples) - offset]
                samples[offset : offset + len(turn)] += turn // 2
                offset += (2 if has_pauses else 1) * len(turn)
            sex_directory = _DISCS / directory / _SEXES[index % 2]
            sex_directory.mkdir(parents=True, exist_ok=True)
            soundfile.write(sex_directory / f"{call_id}.sph", samples, SAMPLE_RATE, "ULAW", format="NIST")
        return call_ids

    def _sample_trial_models(self, models: list[str], tests: list[str], trial_count: int) -> dict[str, list[str]]:
        """Return random models of the same sex for each test, `trial_count` in all. The first counts as its target."""
        counts = np.diff(np.linspace(0, self._scale_count(trial_count), len(tests) + 1).round()).astype(int)
        return {
            test: self._rng.permutation(models[index % 2 :: 2])[: counts[index]].tolist()
            for index, test in enumerate(tests)
        }

    def write_sre04(self) -> str:
        self._write_calls("sre02", "background", 600, 300, has_pauses=True)
        models = self._write_calls("train", "enroll", 616, 300, has_pauses=True)
        tests = self._write_calls("test", "test", 1174, 300, has_pauses=True)
        models_by_test = self._sample_trial_models(models, tests, 26_224)
        lines_by_file = {
            "1side-1side.ndx": [f"{model} - {test}" for test in tests for model in models_by_test[test]],
            "sre04_key-v2.txt": [f"{test} ENG call A 1s {models_by_test[test][0]}" for test in tests],
            "model_speaker-map-v2.txt": [f"{model} {model}" for model in models],
        }
        for index, sex in enumerate(_SEXES):
            lines_by_file[f"train/{sex}/1side.trn"] = [f"{model} {model}" for model in models[index::2]]
        for name, lines in lines_by_file.items():
            write_text(_DISCS / name, "\n".join(lines))
        return f"--corpus {_DISCS}"

    def write_sre01(self) -> str:
        self._write_calls("devtest", "background", 60, 120, has_pauses=False)
        models = self._write_calls("train", "enroll", 174, 120, has_pauses=False)
        tests = self._write_calls("test", "test", 2038, 30, has_pauses=False)
        models_by_test = self._sample_trial_models(models, tests, 22_418)
        index_path = _DISCS / "detect1.ndx"
        write_text(index_path, "\n".join(" ".join([test, *models_by_test[test]]) for test in tests))
        return f"--corpus {_DISCS} --key {index_path} --key-column 2"


def run_section(workspace: Workspace) -> None:
    """Print a row for each recipe, with two jobs."""
    references = [workspace.options.reference] if workspace.options.nist_reference else []
    for checkout in (ROOT, *references):
        workspace.compile_kernels(checkout, "--systems sc-mllr,sd-si")
    reference_titles = ["Previous release: wall, s", "Peak MB", "Speed-up"] if references else []
    print_header("NIST sizes", "Recipe", *MEASUREMENT_TITLES, *reference_titles)
    writer = _DiscWriter(workspace)
    for recipe, system, write_discs in (
        ("sre04", "sc-mllr", writer.write_sre04),
        ("sre01", "sd-si", writer.write_sre01),
    ):
        options = f"{write_discs()} --systems {system} --nj 2"
        run = build_recipe_command(options, recipe).measure()
        cells = run.format_cells()
        for checkout in references:
            reference = build_recipe_command(options, recipe, checkout).measure()
            cells += [f"{reference.wall_seconds:.1f}", f"{reference.peak_megabytes:.0f}"]
            cells.append(format_ratio(reference.wall_seconds, run.wall_seconds))
        print_row(f"`{recipe}` with `{system}`", *cells)
        shutil.rmtree(_DISCS)
