"""The short-time Fourier transform in NumPy: symmetric Hann window, centred frames, no scaling."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

#: Stored spectra are those of samples on this scale.
FULL_SCALE = 32767.0


def stft(wave: np.ndarray, fft_size: int, hop_size: int) -> np.ndarray:
    """[..., samples] to complex [..., 1 + samples // hop_size, 1 + fft_size // 2]."""
    margins = [(0, 0)] * (wave.ndim - 1) + [(fft_size // 2, fft_size - fft_size // 2)]
    padded = np.pad(wave, margins, mode="reflect")
    frames = sliding_window_view(padded, fft_size, axis=-1)[..., ::hop_size, :]
    return np.fft.rfft(frames * np.hanning(fft_size))


def istft(spectrum: np.ndarray, fft_size: int, hop_size: int, length: int) -> np.ndarray:
    """The inverse of `stft`, as [..., length]. Samples that no window covers are zero."""
    window = np.hanning(fft_size)
    frames = np.fft.irfft(spectrum, fft_size) * window
    count, margin = frames.shape[-2], fft_size // 2
    size = max((count - 1) * hop_size + fft_size, margin + length)
    wave, weight = np.zeros((*frames.shape[:-2], size)), np.zeros(size)
    for index in range(count):
        span = slice(index * hop_size, index * hop_size + fft_size)
        wave[..., span] += frames[..., index, :]
        weight[span] += window**2
    wave /= np.where(weight > 0, weight, 1)
    return wave[..., margin : margin + length]
