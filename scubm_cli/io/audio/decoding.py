"""Opens a file or a command's output, and selects the decoder from the content."""

import io
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import batched
from pathlib import Path
from typing import IO

import desphere_native
import numpy as np
import soundfile

from scubm_cli.errors import InputError
from scubm_cli.io.atomic import write_bytes
from scubm_cli.io.audio.chunks import ByteReader, compute_length_patch, find_data_chunk
from scubm_cli.io.audio.stream import BLOCK_SAMPLES, AudioStream, Block, NotAudioError, check_length
from scubm_cli.io.data_directory import split_ark_offset

DECODER_ERRORS = soundfile.LibsndfileError, ValueError  # `open_audio` converts these to InputError.
_LIBSNDFILE_MAGICS = b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b".snd", b"dns.", b"caff"
_INT16_SUBTYPES = "PCM_16", "ULAW", "ALAW", "GSM610"  # The kernels convert these faster than libsndfile does.
_UNCOMPRESSED_SUBTYPES = "PCM", "ULAW", "ALAW", "FLOAT"
_MAX_SPOOL_BYTES = 32 << 20  # A longer command output goes to a temporary file.
_SPHERE_PADDING_BYTES = 1024
_GSM_BLOCK_BYTES = 65
_GSM_BLOCK_SAMPLES = 320


def _run_pipe(command: str, output: IO[bytes]) -> None:
    argv = ["bash", "-o", "pipefail", "-c", command]
    with tempfile.TemporaryFile() as stderr:
        with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr) as process:
            assert process.stdout
            shutil.copyfileobj(process.stdout, output)
        # An earlier stage gets SIGPIPE when a later one, such as `sox trim`, needs no more input.
        if process.returncode not in (0, 128 + signal.SIGPIPE):
            stderr.seek(0)
            last_line = " ".join(stderr.read().decode(errors="replace").strip().splitlines()[-1:])
            raise InputError(f"the command failed with status {process.returncode}. {last_line}".strip(". "))
    output.seek(0)


def _copy_ark_entry(ark_path: str, offset: int, output: IO[bytes]) -> None:
    """Copy the WAV file at the byte `offset` of a Kaldi archive, as `wav-copy` writes it, to `output`."""
    with Path(ark_path).open("rb") as ark:
        ark.seek(offset)
        header = ark.read(8)
        if not header.startswith(b"RIFF"):
            raise InputError(
                f"expected a WAV header at byte {offset}. Write the archive and its list again with "
                "`wav-copy scp:wav.scp ark,scp:wav.ark,new.scp`"
            )
        output.write(header + ark.read(int.from_bytes(header[4:], "little")))
    output.seek(0)


def _open_sound_file(file: IO[bytes]) -> soundfile.SoundFile:
    file.seek(0)
    # A descriptor hides the file name, from whose extension the library would guess a headerless format.
    return soundfile.SoundFile(os.dup(file.fileno()) if isinstance(file, io.FileIO) else file)


def _create_libsndfile_stream(sound: soundfile.SoundFile, file: IO[bytes], sample_count: int) -> AudioStream:
    dtype = "int16" if sound.subtype in _INT16_SUBTYPES else "float32"
    is_first_pass = True

    def iter_blocks() -> Iterator[Block]:
        nonlocal is_first_pass
        with ExitStack() as stack:  # Some codecs cannot seek, so a later pass reopens the file.
            source = sound if is_first_pass else stack.enter_context(_open_sound_file(file))
            is_first_pass = False
            for start in range(0, sample_count, BLOCK_SAMPLES):
                samples = np.empty((min(sample_count - start, BLOCK_SAMPLES), sound.channels), dtype)
                if (read_count := source.buffer_read_into(samples, dtype)) < len(samples):
                    check_length(start + read_count, sample_count, "samples")
                yield Block(samples, sound.samplerate)

    is_verified = dtype == "int16" and sound.channels == 1 and sample_count > 0
    verified_seconds = sample_count / sound.samplerate if is_verified else None
    return AudioStream(
        iter_blocks, sound.samplerate, verified_seconds, sound.subtype.startswith(_UNCOMPRESSED_SUBTYPES)
    )


def _create_gsm_stream(reader: ByteReader, data_range: range, sample_rate: int) -> AudioStream:
    """FFmpeg gives libsndfile's samples, but faster, and does not decode a pad byte into an extra block of noise."""
    block_count = len(data_range) // _GSM_BLOCK_BYTES

    def iter_blocks() -> Iterator[Block]:
        from scubm_cli.io.audio.ffmpeg import decode_gsm

        batches = batched(range(block_count), BLOCK_SAMPLES // _GSM_BLOCK_SAMPLES, strict=False)
        packets = (
            reader.read(data_range[batch[0] * _GSM_BLOCK_BYTES], len(batch) * _GSM_BLOCK_BYTES) for batch in batches
        )
        return (Block(samples, sample_rate) for samples in decode_gsm(packets))

    return AudioStream(iter_blocks, sample_rate, block_count * _GSM_BLOCK_SAMPLES / sample_rate or None)


def _create_shorten_stream(reader: ByteReader, offset: int, header_sample_count: int, sample_rate: int) -> AudioStream:
    """The library decodes only whole files, so the first pass keeps the samples for any later one."""

    @cache
    def decode_samples() -> np.ndarray:
        channel_count, _, pcm = desphere_native.shorten_to_pcm(reader.read(offset, reader.size))
        return np.frombuffer(pcm, "<i2").reshape(-1, channel_count)

    def iter_blocks() -> Iterator[Block]:
        samples = decode_samples()
        check_length(len(samples), header_sample_count, "samples")
        for start in range(0, len(samples), BLOCK_SAMPLES):
            yield Block(samples[start : start + BLOCK_SAMPLES].copy(), sample_rate)

    return AudioStream(iter_blocks, sample_rate)


def _open_sphere(reader: ByteReader, stack: ExitStack) -> AudioStream:
    header = reader.head.partition(b"end_head")[0]
    fields = {name.decode(): int(value) for name, value in re.findall(rb"(?a)(\w+) -\w+ (\d{1,18})\b", header)}
    header_sample_count = fields.get("sample_count", 0)
    if fields.get("sample_n_bytes") == 1 and b"sample_coding" not in header:
        raise InputError(
            "the SPHERE header has sample_n_bytes 1 and no sample_coding, so it may be μ-law, A-law or PCM. "
            "Add the field, such as `sample_coding -s4 ulaw`"
        )
    if b"embedded-shorten" in header:
        return _create_shorten_stream(reader, int(header.split()[1]), header_sample_count, fields.get("sample_rate", 0))
    sound = stack.enter_context(_open_sound_file(reader.file))
    check_length(sound.frames, header_sample_count, "samples")
    excess_bytes = (sound.frames - header_sample_count) * sound.channels * fields.get("sample_n_bytes", 2)
    is_padded = header_sample_count > 0 and excess_bytes < _SPHERE_PADDING_BYTES
    return _create_libsndfile_stream(sound, reader.file, header_sample_count if is_padded else sound.frames)


def _open_with_libsndfile(reader: ByteReader, stack: ExitStack) -> AudioStream | None:
    """Return None for a format or codec that is left to FFmpeg."""
    try:
        sound = stack.enter_context(_open_sound_file(reader.file))
    except soundfile.LibsndfileError:
        return None
    if sound.subtype.startswith("MPEG"):  # libsndfile estimates its length, and stops there.
        return None
    if sound.subtype == "GSM610" and sound.format in ("WAV", "W64") and (data := find_data_chunk(reader)):
        return _create_gsm_stream(reader, range(reader.size)[data.offset :][: data.size], sound.samplerate)
    return _create_libsndfile_stream(sound, reader.file, sound.frames)


def _open_stream(file: IO[bytes], name: str, stack: ExitStack) -> AudioStream:
    reader = ByteReader(file)
    if not reader.size:
        raise NotAudioError("the file is empty")
    if reader.head.startswith(b"NIST_1A"):
        return _open_sphere(reader, stack)
    if patch := compute_length_patch(reader):
        patched_file = stack.enter_context(tempfile.SpooledTemporaryFile(_MAX_SPOOL_BYTES))  # noqa: SIM115
        file.seek(0)
        shutil.copyfileobj(file, patched_file)
        patch_offset, patch_bytes = patch
        patched_file.seek(patch_offset)
        patched_file.write(patch_bytes)
        patched_file.seek(0)
        reader = ByteReader(patched_file)
    if reader.head.startswith(_LIBSNDFILE_MAGICS) and (stream := _open_with_libsndfile(reader, stack)):
        return stream

    from scubm_cli.io.audio.ffmpeg import open_with_ffmpeg

    try:
        return open_with_ffmpeg(reader, name, stack)
    except NotAudioError:
        # libsndfile has a few formats that FFmpeg lacks, such as HTK. Those that both have are corrupt here.
        is_shared_format = reader.head.startswith((b"OggS", b"fLaC", b"ID3", b"\xff"))
        if is_shared_format or not (stream := _open_with_libsndfile(reader, stack)):
            raise
        return stream


@contextmanager
def open_audio(source: str, is_pipe: bool = False) -> Iterator[AudioStream]:
    """Open the file at the path `source` or, with `is_pipe`, run the command `source` and open its output.

    Any failure to open or decode it is an InputError that gives the cause alone.
    """
    try:
        with ExitStack() as stack:
            file: IO[bytes]
            path, ark_offset = split_ark_offset(source)
            if is_pipe:
                file = stack.enter_context(tempfile.SpooledTemporaryFile(_MAX_SPOOL_BYTES))
                _run_pipe(source.removesuffix("|"), file)
            elif ark_offset is not None:
                file = stack.enter_context(tempfile.SpooledTemporaryFile(_MAX_SPOOL_BYTES))
                _copy_ark_entry(path, ark_offset, file)
            else:
                # Unbuffered, for fewer system calls: each releases the GIL and waits to reacquire it.
                file = stack.enter_context(io.FileIO(source))
            yield _open_stream(file, source, stack)
    except InputError:
        raise
    except soundfile.LibsndfileError as error:
        raise InputError(f"corrupt or unsupported audio ({error.error_string})") from None
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None
    except ValueError as error:
        raise InputError(f"corrupt or unsupported audio ({error})") from None


def is_audio_file(path: Path) -> bool:
    """Return whether the content of `path` is audio. A corrupt or unreadable file counts, so that it is reported."""
    if path.exists() and not path.is_file():
        return False
    try:
        with open_audio(str(path)):
            return True
    except InputError as error:
        return not isinstance(error, NotAudioError)


def write_wav(path: Path, samples: np.ndarray, rate: int) -> None:
    """Write (sample_count,) `samples` at `rate` Hz as 16-bit WAV, atomically."""
    encoded = io.BytesIO()
    soundfile.write(encoded, samples, rate, format="WAV")
    write_bytes(path, encoded.getvalue())
