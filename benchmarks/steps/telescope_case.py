"""The batch on which both implementations of the telescope MobileNet are timed."""

import numpy as np

EVENTS, TELESCOPES, TRIGGERED = 16, 15, 5
IMAGE_SHAPE = (120, 120, 1)
POSITIONS = np.random.default_rng(0).uniform(-1, 1, (TELESCOPES, 2)).astype(np.float32)


def random_batch() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Images, triggers and labels; in each event a random third of the telescopes triggered."""
    random = np.random.default_rng(0)
    first = np.tile(np.arange(TELESCOPES) < TRIGGERED, (EVENTS, 1))
    triggers = random.permuted(first, axis=1).astype(np.float32)
    images = random.random((EVENTS, TELESCOPES, *IMAGE_SHAPE), np.float32)
    labels = random.integers(2, size=EVENTS, dtype=np.int32)
    return images * triggers[..., None, None, None], triggers, labels
