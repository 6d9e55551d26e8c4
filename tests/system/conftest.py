from functools import cache

import pytest

from tests.helpers import run_scubm


@pytest.fixture(scope="session")
def export_system(demo, tmp_path_factory):
    """A function that maps the name of one of the demo's systems to its exported file."""
    directory = tmp_path_factory.mktemp("systems")

    @cache
    def export_once(name="best"):
        run_scubm("export-system", "--system", name, demo.exp, directory / f"{name}.h5")
        return directory / f"{name}.h5"

    return export_once


@pytest.fixture(scope="session")
def audio(demo):
    """The demo's audio paths, by utterance id."""
    return {path.stem: path for path in demo.data.rglob("*.wav")}
