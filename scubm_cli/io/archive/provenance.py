"""The record of the command, options, inputs and source code that produced an archive."""

import hashlib
import json
import math
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import scubm_cli

DIGEST_LENGTH = 16  # Hexadecimal digits.


def compute_digest(value: object) -> str:
    """Return a short SHA-256 digest of the JSON form of `value`. The order of dictionary keys has no effect."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:DIGEST_LENGTH]


@cache
def compute_source_version() -> str:
    """Return `RELEASE+DIGEST`, where the digest covers the names and content of the package's source files."""
    package_directory = Path(scubm_cli.__file__).parent
    file_digests = {
        path.relative_to(package_directory).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in package_directory.rglob("[!.]*.py")
    }
    return f"{scubm_cli.__version__}+{compute_digest(file_digests)}"


@dataclass(frozen=True)
class Provenance:
    """How an archive was produced. It is stored in the `origin` attribute.

    `options` maps option names to their values. `inputs` maps each input's role to its `id` and its `path`, which is
    relative to the archive's directory. `job` is (K, N) of `--job K/N`. `version` is from `compute_source_version`.
    """

    command: str
    options: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, dict[str, str]] = field(default_factory=dict)
    job: tuple[int, int] = (1, 1)
    version: str = field(default_factory=compute_source_version)

    @classmethod
    def parse_json(cls, text: bytes) -> Provenance:
        """Invert `format_json`. Release 0.3.0's unquoted `Infinity` is accepted too."""
        record = json.loads(text)
        job_number, job_count = record["job"]
        return cls(
            command=record["command"],
            options={name: math.inf if value == "inf" else value for name, value in dict(record["options"]).items()},
            inputs=record["inputs"],
            job=(job_number, job_count),
            version=record["version"],
        )

    def format_json(self) -> str:
        """Return strict JSON, in which an infinite option is the string "inf". Its keys are part of the file format."""
        record = {
            "command": self.command,
            "options": {name: "inf" if value == math.inf else value for name, value in self.options.items()},
            "inputs": self.inputs,
            "job": self.job,
            "version": self.version,
        }
        return json.dumps(record)

    @property
    def source_digest(self) -> str:
        """The digest of scubm's source, which is empty in archives of release 0.3.0."""
        return self.version.partition("+")[2]

    @property
    def run_id(self) -> str:
        """A digest that is equal for the shards of one run, and for a rerun that would give the same result."""
        input_ids = {role: source["id"] for role, source in self.inputs.items()}
        return compute_digest([self.command, self.options, input_ids, self.version])
