from types import SimpleNamespace

import pytest
from hypothesis import settings

from scubm_cli.compute.locks import lock_file
from tests.helpers import run_recipe

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

SYSTEMS = (
    "baseline-1 baseline-2 baseline-3 sc-gender sc-vtln sc-mllr sc-vtln-gender sc-mllr-gender sc-random sc-pooled "
    "sd-si sd-si-baseline sd-si-paper sd-si-zt best"
)


@pytest.fixture(scope="session")
def demo(tmp_path_factory, worker_id):
    """The demo with every system, under a path with a space. Tests only read it."""
    root = tmp_path_factory.getbasetemp()
    if worker_id != "master":  # The workers share one run.
        root = root.parent
    exp = root / "my exp"
    output_path = root / "demo.out"
    with lock_file(root / "demo.lock"):
        if not output_path.exists():
            output_path.write_text(run_recipe("demo", "--exp", exp, "--systems", SYSTEMS).stdout)
    printed = output_path.read_text()
    features = exp / "features/sc-ubm"
    return SimpleNamespace(
        exp=exp,
        printed=printed,
        systems=SYSTEMS,
        data=exp / "data",
        trials=exp / "data/trials",
        ubm=features / "ubm-64.h5",
        by_gender=features / "ubm-64-by-gender.h5",
        warps=features / "ubm-64-warps.h5",
        supervectors=features / "ubm-64-supervectors.h5",
        scubm=exp / "systems/sc-mllr/scubm.h5",
        models=exp / "systems/baseline-1/models.h5",
        scores=exp / "scores/baseline-1.h5",
        **{name: features / f"{name}.h5" for name in ("background", "enroll", "test")},
    )


@pytest.fixture(autouse=True)
def use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
