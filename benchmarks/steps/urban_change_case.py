"""The shapes of the urban change case: the published Sentinel network on full-length windows."""

import numpy as np

WINDOWS, FRAMES, SIZE = 4, 30, 32
SAR_BANDS, OPTICAL_BANDS = 4, 13


def random_batch() -> tuple[np.ndarray, np.ndarray]:
    """Frames and labels."""
    rng = np.random.default_rng(0)
    frames = rng.random((WINDOWS, FRAMES, SIZE, SIZE, SAR_BANDS + OPTICAL_BANDS), np.float32)
    return frames, rng.random((WINDOWS, SIZE, SIZE), np.float32)
