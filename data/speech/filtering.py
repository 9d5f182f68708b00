"""A random change of speed and of timbre, both in one matrix product.

Every `BLOCK` output samples are made from `stride` new input samples, so the speed is
`stride / BLOCK`. The matrix holds a windowed filter, sampled at each output's fractional delay.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

BLOCK = 32
#: The filter reaches this many samples to either side.
REACH = 40
#: Gains are drawn at these shares of the highest frequency, and joined by straight lines.
KNOTS = (0.0, 0.03, 0.07, 0.14, 0.26, 0.45, 0.7, 1.0)
# Blocks in one product. BLAS would spread a larger one over threads that training needs.
_ROWS = 32


class Effect(NamedTuple):
    """One speed and one filter. Without a matrix, it changes nothing."""

    stride: int = BLOCK
    matrix: np.ndarray | None = None  # [stride + 2 * REACH, BLOCK]

    def needs(self, length: int) -> int:
        """The input samples that fill `length` output samples."""
        return -(-length * self.stride // BLOCK)

    def yields(self, length: int) -> int:
        """The output samples that `length` input samples become."""
        return -(-length * BLOCK // self.stride)

    def apply(self, wave: np.ndarray, length: int) -> np.ndarray:
        """`length` float32 samples, without delay, from up to `needs(length)` of `wave`."""
        if self.matrix is None:
            return wave
        products = -(-length // (_ROWS * BLOCK))
        padded = np.zeros(products * _ROWS * self.stride + 2 * REACH, np.float32)
        padded[REACH : REACH + len(wave)] = wave
        step = self.stride * padded.itemsize
        windows = as_strided(
            padded, (products, _ROWS, len(self.matrix)), (_ROWS * step, step, padded.itemsize)
        )
        return (np.ascontiguousarray(windows) @ self.matrix).reshape(-1)[:length]


def draw_effect(rng: np.random.Generator, speed_change: float, filter_db: float) -> Effect:
    """A speed within 1 ± `speed_change`, and gains within ±`filter_db`."""
    if not speed_change and not filter_db:
        return Effect()
    stride = round(BLOCK * (1 + rng.uniform(-speed_change, speed_change)))
    return make_effect(stride, rng.uniform(-filter_db, filter_db, len(KNOTS)))


def make_effect(stride: int, gains_db: np.ndarray) -> Effect:
    """The effect of speed `stride / BLOCK`, with a gain for each of `KNOTS`."""
    gains = (10 ** (gains_db / 20)).astype(np.float32)
    return Effect(stride, np.einsum("k,kio->io", gains, _knot_filters(stride)))


@functools.cache
def _knot_filters(stride: int) -> np.ndarray:
    """[knots, inputs, BLOCK]: filters whose sum passes all that will not alias."""
    speed = stride / BLOCK
    # Delays are multiples of 1 / BLOCK, so an inverse FFT oversampled by BLOCK holds them all.
    bins = 256
    frequencies = np.arange(bins + 1) / bins
    responses = np.array([np.interp(frequencies, KNOTS, row) for row in np.eye(len(KNOTS))])
    responses[:, -1] /= 2  # the highest bin is its own mirror image
    responses[:, frequencies * speed > 1] = 0
    impulses = BLOCK * np.fft.irfft(responses, 2 * bins * BLOCK)
    delays = (np.arange(stride + 2 * REACH)[:, None] - REACH) * BLOCK - np.arange(BLOCK) * stride
    window = np.cos(np.pi / 2 * np.clip(delays / (REACH * BLOCK), -1, 1)) ** 2
    return (impulses[:, delays] * window).astype(np.float32)
