"""Running and timing shell commands."""

import logging
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median

log = logging.getLogger("benchmarks")

ROOT = Path(__file__).resolve().parents[2]
_MEASURE_PROCESS = Path(__file__).resolve().with_name("measure_process.py")
_MAX_ROUND_COUNT = 3


@dataclass(frozen=True)
class Measurement:
    """The wall time, the user and system time of all processes, and the peak RSS of the largest."""

    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float

    def format_cells(self) -> list[str]:
        """Return the table cells of `MEASUREMENT_TITLES`."""
        return [f"{self.wall_seconds:.1f}", f"{self.cpu_seconds:.1f}", f"{self.peak_megabytes:.0f}"]


MEASUREMENT_TITLES = "Wall, s", "CPU, s", "Peak MB"


@dataclass(frozen=True)
class Command:
    """A bash `script` whose `scubm` is that of `checkout`. The glob `outputs` is deleted before each run."""

    script: str
    outputs: str = ""
    checkout: Path = ROOT

    def run(self) -> Measurement:
        """Run the script once. Raise RuntimeError if it fails."""
        log.info("%s", " ".join(self.script.split())[:150])
        if self.outputs:
            subprocess.run(["bash", "-c", f"rm -rf {self.outputs}"], check=True)
        process = subprocess.run(
            [sys.executable, "-S", _MEASURE_PROCESS, self.script],
            env=os.environ | {"PYTHONPATH": str(self.checkout)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if process.returncode:
            raise RuntimeError(f"This failed:\n{self.script}\n{process.stderr[-3000:]}")
        return Measurement(*map(float, process.stdout.split()[-3:]))

    def measure(self) -> Measurement:
        """Run the script, and again if that run compiled a kernel."""
        kernel_cache = self._stat_kernel_cache()
        measurement = self.run()
        is_compiled_now = self._stat_kernel_cache() != kernel_cache
        return self.run() if is_compiled_now else measurement

    def _stat_kernel_cache(self) -> dict[Path, int]:
        return {path: path.stat().st_mtime_ns for path in (self.checkout / "scubm_cli").rglob("*.nbc")}


def run_script(script: str) -> None:
    """Run a bash `script` whose time is not reported."""
    Command(script).run()


def build_recipe_command(options: str, recipe: str = "custom", checkout: Path = ROOT) -> Command:
    """Return the command that runs a recipe of `checkout` from scratch, into the directory `exp`."""
    recipe_path = shlex.quote(str(checkout / "recipes" / recipe / "run.sh"))
    return Command(f"{recipe_path} {options} --exp exp", "exp", checkout)


def measure_interleaved(commands: Sequence[Command], budget_seconds: float = 30) -> list[Measurement]:
    """Return each command's medians over up to three rounds. No round starts after `budget_seconds`.

    The commands alternate, so that other load on the machine affects them equally.
    """
    rounds: list[list[Measurement]] = []
    elapsed_seconds = 0.0
    while not rounds or (len(rounds) < _MAX_ROUND_COUNT and elapsed_seconds < budget_seconds):
        rounds.append([command.measure() for command in commands])
        elapsed_seconds += sum(measurement.wall_seconds for measurement in rounds[-1])
    return [Measurement(*map(median, zip(*map(astuple, runs), strict=True))) for runs in zip(*rounds, strict=True)]
