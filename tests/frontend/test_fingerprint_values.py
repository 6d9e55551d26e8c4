"""The values of fingerprints, on random filter-bank energies."""

import numpy as np
import pytest

from scubm_cli.frontend.fingerprints import compute_fingerprints, correlate_fingerprints
from scubm_cli.frontend.settings import FrontEnd
from scubm_cli.frontend.vad import find_activity


def compute_reference_fingerprint(bands):
    """Return the fingerprint of an utterance whose frames are all speech."""
    frame_count, filter_count = bands.shape
    window = bands[np.clip(frame_count // 2 + np.arange(-97, 97), 0, frame_count - 1)].astype(float)
    points = (window[::2] + window[1::2]) @ np.eye(4)[np.arange(filter_count) * 4 // filter_count]
    return np.clip(np.diff(np.log(points + 1), axis=0) * 127 / 3, -127, 127).astype(np.int8).ravel()


@pytest.mark.parametrize("filter_count", [3, 26, 30, 37])
def test_fingerprints_equal_a_reference_implementation(filter_count):
    bands = np.random.default_rng(0).lognormal(8, 2, (600, filter_count)).astype(np.float32)
    bounds = np.array([[0, 51], [60, 500], [500, 600]])
    activity = find_activity(bands, FrontEnd(filters=filter_count, ceps=2, vad=0), bounds)
    fingerprints = compute_fingerprints(bands, activity, bounds)
    for fingerprint, (start, stop) in zip(fingerprints, bounds, strict=True):
        np.testing.assert_allclose(fingerprint, compute_reference_fingerprint(bands[start:stop]), atol=1)
        assert correlate_fingerprints(fingerprint[None], bands[start:stop])[0] > 0.999
