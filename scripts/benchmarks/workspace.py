"""The work directory: inputs that sections share and later runs reuse, and a scratch directory for each section."""

import argparse
import logging
import math
import shutil
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from measurement import build_recipe_command, run_script
from workloads import (
    SET_NAMES,
    AudioWriter,
    iter_recordings,
    list_utterances,
    read_sets,
    split_audio,
    write_pcm,
    write_recordings,
    write_subset,
)

from scubm_cli.compute.locks import lock_file

log = logging.getLogger("benchmarks")

_INPUT_DIRECTORY = Path("../inputs")  # Relative to a scratch directory, so that no path in a script needs quoting.
_MAX_STRIDE = 16  # A smaller subset of libri-phone has too few models and target trials.
_SHORT_SOURCE_COUNT = 500


class Workspace:
    """The command line's `options`, and the inputs. Each `prepare_*` method builds one once and returns its path.

    Several processes may share a work directory, if they run different sections.
    """

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self._directory = options.work.resolve() / f"scale-{options.scale:g}"

    @contextmanager
    def enter_scratch_directory(self, section: str) -> Iterator[None]:
        """Change to an empty directory, and delete it afterwards."""
        directory = self._directory / section
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        try:
            with chdir(directory):
                _INPUT_DIRECTORY.mkdir(exist_ok=True)
                yield
        finally:
            shutil.rmtree(directory)

    def scale_count(self, count: int) -> int:
        """Return `count` multiplied by --scale, and at least 1."""
        return math.ceil(count * self.options.scale)

    def _prepare(self, name: str, build: Callable[[Path], object]) -> Path:
        directory = _INPUT_DIRECTORY / name
        stamp = _INPUT_DIRECTORY / f"{name}.done"
        with lock_file(_INPUT_DIRECTORY / f"{name}.lock"):
            if not stamp.exists():
                log.info("Preparing %s.", name)
                shutil.rmtree(directory, ignore_errors=True)
                directory.mkdir()
                build(directory)
                stamp.touch()
        return directory

    def prepare_corpus(self, name: str = "libri-phone", fraction: float = 1.0) -> Path:
        """Prepare the lists of `fraction` of a corpus's speakers, with its audio as distributed."""
        stride = min(round(1 / (fraction * self.options.scale)), _MAX_STRIDE)
        source = self.options.corpora / name
        return self._prepare(f"{name}-{stride}", lambda directory: write_subset(source, directory, stride))

    def prepare_encoded_corpus(self, name: str = "libri-phone", write_audio: AudioWriter = write_pcm) -> Path:
        """Prepare a corpus whose audio is re-encoded by `write_audio`."""

        def build(directory: Path) -> None:
            corpus = self.prepare_corpus(name)
            for set_name, utterances in read_sets(corpus).items():
                write_recordings(directory / set_name, iter_recordings(utterances), write_audio)
            for file_name in ("trials", "people"):
                shutil.copyfile(corpus / file_name, directory / file_name)

        return self._prepare(f"{name}-{write_audio.__name__.removeprefix('write_')}", build)

    def prepare_short_files(self) -> Path:
        """Prepare a data directory of 2 s PCM files, cut from libri-phone."""

        def build(directory: Path) -> None:
            utterances = list_utterances(read_sets(self.prepare_encoded_corpus()))[:_SHORT_SOURCE_COUNT]
            write_recordings(directory, split_audio(iter_recordings(utterances), 2))

        return self._prepare("short-files", build)

    def prepare_features(self) -> Path:
        """Prepare SET.h5, the default features of each set of libri-phone."""

        def build(directory: Path) -> None:
            corpus = self.prepare_encoded_corpus()
            for name in SET_NAMES:
                run_script(f"scubm extract-feats {corpus}/{name} {directory}/{name}.h5")

        return self._prepare("features", build)

    def prepare_models(self) -> Path:
        """Prepare ubm.h5 at 2048 × 39, and models.h5 of libri-phone's enrolment set."""

        def build(directory: Path) -> None:
            features = self.prepare_features()
            run_script(f"scubm train-ubm {features}/background.h5 {directory}/ubm.h5")
            run_script(f"scubm map-adapt {directory}/ubm.h5 {features}/enroll.h5 {directory}/models.h5")

        return self._prepare("models", build)

    def compile_kernels(self, checkout: Path, recipe_options: str = "") -> None:
        """Run the custom recipe on a small corpus, so that a long run need not be repeated for compiling a kernel."""
        corpus = self.prepare_corpus(fraction=1 / _MAX_STRIDE)
        build_recipe_command(f"--corpus {corpus} --stop-stage 5 {recipe_options}", checkout=checkout).run()
