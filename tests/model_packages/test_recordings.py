import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model_packages.audio.recordings import (
    RATE,
    TOKENS_PER_SECOND,
    UnreadableRecordingError,
    read_windows,
    stitch,
)
from tests.model_packages.inputs import recorded


def tone(rate, seconds=1, pitch=440):
    return np.sin(2 * np.pi * pitch * np.arange(rate * seconds) / rate) / 2


@pytest.mark.parametrize("rate", [8_000, 11_025, 16_000, 44_101, 192_000])
def test_any_rate_becomes_16_khz_at_the_same_pitch_and_volume(rate):
    [window] = read_windows(recorded(tone(rate), rate))
    assert np.abs(window - tone(RATE)).max() < 0.001


def test_sound_too_high_for_16_khz_is_removed_rather_than_folded_down():
    [window] = read_windows(recorded(tone(48_000, pitch=12_000), 48_000))
    assert np.abs(window).max() < 0.001


def test_speech_on_one_channel_of_two_is_kept():
    [window] = read_windows(recorded(np.stack([np.zeros(RATE), tone(RATE)], axis=1), RATE))
    assert np.abs(window - tone(RATE) / 2).max() < 0.001


@pytest.mark.parametrize("file_format", ["WAV", "FLAC", "MP3"])
def test_every_window_of_a_long_file_holds_the_sound_unbroken(file_format):
    windows = list(read_windows(recorded(tone(RATE, 40), RATE, file_format)))
    assert [len(window) / RATE for window in windows] == [20, 20, 8]
    assert np.abs(windows[1] - tone(RATE, 20)).max() < 0.05


@pytest.mark.parametrize(
    ("file_format", "lengths"),
    [
        pytest.param("WAV", {4: b"\xff" * 4, 40: b"\xff" * 4}, id="WAV"),
        pytest.param("FLAC", {22: b"\0" * 4}, id="FLAC"),
    ],
)
def test_a_file_written_to_a_pipe_and_so_of_unknown_length_is_read(file_format, lengths):
    file = bytearray(recorded(tone(RATE), RATE, file_format))
    for place, unknown in lengths.items():
        file[place : place + 4] = unknown
    [window] = read_windows(bytes(file))
    assert np.abs(window - tone(RATE)).max() < 0.001


@given(st.integers(1, 70 * TOKENS_PER_SECOND))
def test_stitching_keeps_each_moment_once(moments):
    clock = recorded(np.arange(moments, dtype=float), TOKENS_PER_SECOND, subtype="FLOAT")
    # Each token is its own position in the recording.
    tokens = [np.rint(window[:: RATE // TOKENS_PER_SECOND]) for window in read_windows(clock)]
    assert stitch([window.astype(int).tolist() for window in tokens]) == list(range(moments))


def test_ten_minutes_are_never_decoded_at_once():
    recording = recorded(np.zeros(600 * RATE, dtype=np.int16), RATE, "FLAC")
    tracemalloc.start()
    try:
        windows = sum(1 for _ in read_windows(recording))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert windows == 38
    assert peak < 600 * RATE * np.dtype("float32").itemsize / 2


def test_a_window_too_large_to_hold_is_refused():
    with pytest.raises(UnreadableRecordingError, match="64 channels at 192000 Hz"):
        next(read_windows(recorded(np.zeros((1, 64)), 192_000)))
