"""The recipes and configuration files that are distributed with the package."""

import shutil
from pathlib import Path

import scubm_cli
from scubm_cli.errors import InputError, format_count, format_examples
from scubm_cli.pipeline.progress import log

_BUNDLED_PATTERNS = "recipes/*.sh", "recipes/*/*.sh", "conf/*.conf"


def _find_bundle_root() -> Path:
    """Return the directory that holds recipes/ and conf/: inside the package in a wheel, or above it in a checkout."""
    package_directory = Path(scubm_cli.__file__).parent
    bundle_directory = package_directory / "bundled"
    return bundle_directory if bundle_directory.is_dir() else package_directory.parent


def copy_bundled_recipes(output_directory: Path) -> None:
    """Copy recipes/ and conf/ into `output_directory`. If a file there differs, raise InputError and copy nothing."""
    root = _find_bundle_root()
    sources = [path for pattern in _BUNDLED_PATTERNS for path in sorted(root.glob(pattern))]
    destinations = {source: output_directory / source.relative_to(root) for source in sources}
    modified = [
        str(destination)
        for source, destination in destinations.items()
        if destination.exists() and destination.read_bytes() != source.read_bytes()
    ]
    if modified:
        raise InputError(
            f"{format_count(len(modified), 'file differs', 'files differ')} from the bundled recipes: "
            f"{format_examples(modified)}. Name a new directory."
        )
    for source, destination in destinations.items():
        if not destination.exists():
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, destination)
            if destination.name == "run.sh":
                destination.chmod(0o755)
    log.info("copy-recipes: %s in %s.", format_count(len(destinations), "file"), output_directory)
