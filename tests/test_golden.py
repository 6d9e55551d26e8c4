"""The demo's scores, and the keys that its archives serialize, must change only on purpose.

After an intended change, run this file with SCUBM_UPDATE_GOLDEN=1 and review the difference.
"""

import json
import os
from collections import defaultdict

import h5py
import numpy as np

from tests.helpers import ROOT, read_dataset

GOLDEN_DIRECTORY = ROOT / "tests/fixtures/golden"
TRIAL_STRIDE = 97
# The RMS error, as a fraction of the scores' standard deviation, that another processor's rounding may cause.
TOLERANCE = 0.01
SAMPLED_TOLERANCE = 0.1  # For SD+SI's average voice: rounding redraws some of the frames that train it.


def load_golden(name, actual):
    path = GOLDEN_DIRECTORY / name
    if os.environ.get("SCUBM_UPDATE_GOLDEN"):
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in sorted(actual.items()))
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return json.loads(path.read_text())


def test_every_system_gives_its_golden_scores(demo):
    paths = demo.exp.glob("scores/*.h5")
    actual = {path.stem: read_dataset(path, "scores")[::TRIAL_STRIDE].round(5).tolist() for path in paths}
    expected = load_golden("scores.json", actual)
    assert actual.keys() == expected.keys()
    errors = {
        name: np.sqrt(np.mean(np.subtract(actual[name], scores) ** 2)) / np.std(scores)
        for name, scores in expected.items()
    }
    tolerances = {"sd-si": SAMPLED_TOLERANCE, "sd-si-zt": SAMPLED_TOLERANCE}
    assert {name: error for name, error in errors.items() if not error < tolerances.get(name, TOLERANCE)} == {}


def test_every_command_serializes_its_golden_keys(demo):
    keys = defaultdict(set)
    for path in demo.exp.rglob("*.h5"):
        with h5py.File(path, locking=False) as file:
            origin = json.loads(file.attrs["origin"])
            meta = json.loads(file.attrs["meta"])
            keys["origin"].update(origin)
            keys["attributes"].update(file.attrs)
            keys["front_end"].update(meta.get("front_end", ()))
            sections = {"options": origin["options"], "inputs": origin["inputs"], "meta": meta, "datasets": file}
            for section, names in sections.items():
                keys[f"{origin['command']} {section}"].update(names)
    actual = {section: sorted(names) for section, names in keys.items()}
    assert actual == load_golden("keys.json", actual)
