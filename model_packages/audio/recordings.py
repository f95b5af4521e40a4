"""Splits a recording of any length into overlapping windows, and joins the windows' tokens."""

from collections.abc import Iterator
from io import BytesIO

import numpy as np
import soundfile

RATE = 16_000
# Wav2Vec2 gives a token for every 20 ms.
TOKENS_PER_SECOND = 50
WINDOW_SECONDS = 20
OVERLAP_SECONDS = 4
# Eight channels at 192 kHz. This limits the memory that one window takes.
MAX_SAMPLES_PER_SECOND = 8 * 192_000


class UnreadableRecordingError(Exception):
    pass


class ForwardOnlyFile(soundfile.SoundFile):
    # Otherwise soundfile seeks after every read, and a seek leaves a gap in an MP3's audio.
    def seekable(self) -> bool:
        return False


def read_windows(recording: bytes) -> Iterator[np.ndarray]:
    """16 kHz mono windows, each decoded only when it is asked for."""
    try:
        with ForwardOnlyFile(BytesIO(recording)) as file:
            rate = file.samplerate
            if not file.frames:
                raise UnreadableRecordingError("the audio's header gives its length as 0")
            if rate * file.channels > MAX_SAMPLES_PER_SECOND:
                raise UnreadableRecordingError(
                    f"{file.channels} channels at {rate} Hz is too much; send 16 kHz mono"
                )
            overlap = np.empty(0)
            while len(new := file.read(WINDOW_SECONDS * rate - len(overlap), always_2d=True)):
                window = np.concatenate([overlap, new.mean(axis=1)])
                yield resample(window, rate)
                overlap = window[-OVERLAP_SECONDS * rate :]
    except soundfile.LibsndfileError as error:
        raise UnreadableRecordingError(
            f"cannot read the audio: {error.error_string} Send a WAV, FLAC, MP3 or Ogg file."
        ) from error


def resample(samples: np.ndarray, rate: int) -> np.ndarray:
    # By FFT, whose cost does not depend on the sample rate. torchaudio's filter needs gigabytes
    # of memory for a rate that has no common factor with 16,000.
    spectrum = np.fft.rfft(samples, norm="forward")
    if rate < RATE and len(samples) % 2 == 0:
        spectrum[-1] /= 2  # Upsampling splits the Nyquist bin into two frequencies.
    return np.fft.irfft(spectrum, max(len(samples) * RATE // rate, 1), norm="forward")


def stitch(window_tokens: list[list[int]]) -> list[int]:
    """Joins windows in the middle of each overlap, where both had speech on either side."""
    hop = (WINDOW_SECONDS - OVERLAP_SECONDS) * TOKENS_PER_SECOND
    tokens: list[int] = []
    for index, window in enumerate(window_tokens):
        seam = OVERLAP_SECONDS * TOKENS_PER_SECOND // 2 if index else 0
        tokens[index * hop + seam :] = window[seam:]
    return tokens
