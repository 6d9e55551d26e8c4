"""The system file: its serialized names, and what it refuses to load or overwrite."""

import sys
from dataclasses import dataclass, fields
from pathlib import Path

import pytest

from scubm_cli import load_system
from scubm_cli.errors import InputError
from scubm_cli.io.archive import Provenance
from scubm_cli.io.archive.records import collect_record_types
from scubm_cli.io.records import write_record
from scubm_cli.system.speaker_set import SpeakerSet
from scubm_cli.system.verification import VerificationSystem
from tests.helpers import run_expecting_error, run_process
from tests.test_golden import load_golden


def test_records_serialize_their_golden_names():
    types = collect_record_types(VerificationSystem | SpeakerSet)
    actual = {name: [field.name for field in fields(record_type)] for name, record_type in types.items()}
    assert actual == load_golden("records.json", actual)


def test_undeclared_record_type_is_not_built():
    @dataclass
    class Popen:
        args: str

    write_record(Path("system.h5"), "system", Provenance("export-system"), Popen("true"), {"name": "best"})
    with pytest.raises(InputError, match=r"cannot read \('Popen'\)"):
        load_system("system.h5")


def test_export_keeps_a_foreign_file():
    Path("system.h5").write_text("notes")
    assert "Refusing to overwrite" in run_expecting_error("export-system", ".", "system.h5")
    assert Path("system.h5").read_text() == "notes"


def test_importing_the_package_loads_no_library():
    code = "import sys, scubm_cli; scubm_cli.load_system; print('numpy' in sys.modules)"
    assert run_process(sys.executable, "-c", code).stdout == "False\n"
