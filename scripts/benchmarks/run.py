"""Run the benchmarks of docs/performance.md, on Linux. Markdown goes to stdout, and progress to stderr."""

import argparse
import logging
import os
import platform
import re
import sys
import time
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

log = logging.getLogger("benchmarks")

# Each section is a module of sections/ with `run_section(workspace)`. The value is the option that it needs.
REQUIRED_OPTION_BY_SECTION = {
    "kaldi": "kaldi",
    "kaldi-ubm": "kaldi",
    "release": "reference",
    "codecs": None,
    "neural": "model",
    "nist": None,
    "cores": None,
    "limits": None,
}


def parse_path(text: str) -> Path:
    """Return an existing path as absolute. Links are kept, since a virtual environment's Python is one."""
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).absolute()


def parse_options() -> argparse.Namespace:
    """Return the options. `only` lists the sections to run, by default all whose required option is given."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", metavar="CORPORA", type=parse_path, help="holds libri-phone and bank-calls")
    parser.add_argument("work", metavar="WORK", type=Path, help="a scratch directory, whose inputs later runs reuse")
    parser.add_argument("--kaldi", metavar="BIN", type=parse_path, help="the directory of Kaldi's programs")
    parser.add_argument("--sidekit", metavar="PYTHON", type=parse_path, help="a Python that has SIDEKIT")
    parser.add_argument("--reference", metavar="CHECKOUT", type=parse_path, help="the source of an earlier release")
    parser.add_argument("--nist-reference", action="store_true", help="run the nist section on --reference too")
    parser.add_argument("--model", metavar="MODEL.onnx", type=parse_path, help="an extractor of 16 kHz waveforms")
    parser.add_argument("--scale", type=float, default=1.0, help="the fraction of each workload, for a trial run")
    parser.add_argument("--only", metavar="SECTION", nargs="+", choices=REQUIRED_OPTION_BY_SECTION, help="%(choices)s")
    options = parser.parse_args()
    missing_options = {
        section: name for section, name in REQUIRED_OPTION_BY_SECTION.items() if name and not getattr(options, name)
    }
    options.only = options.only or [section for section in REQUIRED_OPTION_BY_SECTION if section not in missing_options]
    for section in missing_options.keys() & options.only:
        parser.error(f"the section {section} needs --{missing_options[section]}")
    if options.nist_reference and not options.reference:
        parser.error("--nist-reference needs --reference")
    if not 0 < options.scale <= 1:
        parser.error(f"expected 0 < --scale <= 1, got {options.scale}")
    for corpus in ["libri-phone", "bank-calls"] if "codecs" in options.only else ["libri-phone"]:
        if not (options.corpora / corpus).is_dir():
            parser.error(f"CORPORA has no directory {options.corpora / corpus}")
    return options


def configure_environment(kaldi_directory: Path | None) -> None:
    """Set the variables that every command inherits. This must precede the import of numpy."""
    os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OMP_NUM_THREADS", "NUMBA_CACHE_DIR"):
        os.environ.pop(name, None)
    directories = Path(sys.executable).parent, kaldi_directory, os.environ["PATH"]
    os.environ["PATH"] = os.pathsep.join(str(directory) for directory in directories if directory)
    sys.path.insert(1, str(Path(__file__).resolve().parents[2]))


def describe_machine() -> str:
    """Return one line with the processor, its vector instructions, the memory and the software versions."""
    cpu_info = Path("/proc/cpuinfo").read_text()
    model_names = re.findall(r"model name\s*: (.*)", cpu_info) or [platform.machine()]
    extensions = [name.upper() for name in ("avx2", "avx512f", "asimd") if name in cpu_info.split()]
    memory_gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"Machine: {os.process_cpu_count()} cores of {model_names[0]} ({', '.join(extensions)}), "
        f"{memory_gigabytes:.0f} GB, Linux, Python {platform.python_version()}, numpy {version('numpy')}, "
        f"numba {version('numba')}."
    )


def main() -> None:
    """Print each section's table. A failed section is reported, and the others still run."""
    options = parse_options()
    configure_environment(options.kaldi)
    from workspace import Workspace

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    log.setLevel(logging.INFO)
    workspace = Workspace(options)
    print(describe_machine(), flush=True)
    if options.scale < 1:
        print(f"\n**A trial run, at --scale {options.scale}.**")
    failed_sections = []
    for section in options.only:
        start_time = time.monotonic()
        try:
            with workspace.enter_scratch_directory(section):
                import_module(f"sections.{section.replace('-', '_')}").run_section(workspace)
        except Exception:
            log.exception("The section %s failed.", section)
            failed_sections.append(section)
        log.info("The section %s took %.0f s.", section, time.monotonic() - start_time)
    if failed_sections:
        sys.exit(f"Failed sections: {', '.join(failed_sections)}.")


if __name__ == "__main__":
    main()
