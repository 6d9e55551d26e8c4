"""Direct chunk writes, against HDF5's own."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from scubm_cli.io.archive import Archive, Provenance, create_archive
from scubm_cli.io.archive.direct import compute_fletcher32


@pytest.mark.parametrize("word_count", [1, 255, 256, 257, 131_072])
@pytest.mark.parametrize("value_range", [(0, 1), (0xFFFF, 0x10000), (0, 0x10000)], ids=["zeros", "ones", "random"])
def test_the_checksum_equals_hdf5s(word_count, value_range):
    words = np.random.default_rng(0).integers(*value_range, word_count).astype("<u2")
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset("words", data=words, chunks=words.shape, fletcher32=True)
        file.flush()
        _, chunk = dataset.id.read_direct_chunk((0,))
    assert compute_fletcher32(words) == int.from_bytes(chunk[-4:], "little")


@pytest.mark.parametrize(
    "row_counts", [[0, 5], [5000, 3], [5000, 5000, 0, 1, 1023, 9000, 7], [4096, 1024, 5120]], ids=str
)
def test_direct_writes_give_the_same_chunks(row_counts):
    rng = np.random.default_rng(0)
    blocks = [rng.standard_normal((count, 64), np.float32) for count in row_counts]  # A chunk has 1024 rows.
    chunks = {}
    for name in ("filtered.h5", "direct.h5"):
        with create_archive(Path(name), "features", Provenance("extract-feats"), {}) as writer:
            if name == "direct.h5":
                writer.enable_direct_writes("frames")
            for block in blocks:
                writer.add(frames=block)
        with h5py.File(name) as file:
            frames = file["frames"]
            chunks[name] = [frames.id.read_direct_chunk((rows.start, 0)) for rows, _ in frames.iter_chunks()]
    assert chunks["direct.h5"] == chunks["filtered.h5"]
    archive = Archive(Path("direct.h5"))
    np.testing.assert_array_equal(archive.read("frames"), np.concatenate(blocks))
    assert not archive.is_modified(verify_content=True)
