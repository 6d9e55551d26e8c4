"""Speaker verification with cluster-wise UBMs, in the Kaldi-recipe style."""

TYPE_CHECKING = False  # Importing `typing` would slow every command's start.
if TYPE_CHECKING:
    from os import PathLike

    from scubm_cli.system.verification import VerificationSystem

__version__ = "0.4.0"


def load_system(path: str | PathLike[str], name: str | None = None) -> VerificationSystem:
    """Return the system in a file from `scubm export-system`, or the system `name` of an experiment directory."""
    from scubm_cli.system import storage

    return storage.load_system(path, name)
