"""The networks without recurrence that every implementation builds."""

from typing import NamedTuple

import numpy as np

CLASSES = 10


class Convolution(NamedTuple):
    """A layer without bias, which batch normalisation and a ReLU follow."""

    channels: int
    stride: int = 1
    size: int = 3
    depthwise: bool = False


def _mobilenet() -> list[Convolution]:
    """The first 23 layers of version 1 (Howard et al., 2017)."""
    layers = [Convolution(32, 2)]
    blocks = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5]
    for channels, stride in blocks:
        layers.append(Convolution(layers[-1].channels, stride, depthwise=True))
        layers.append(Convolution(channels, size=1))
    return layers


#: The last layer's mean over the image goes to a linear classifier.
CONVOLUTIONS = {
    "convolutions": [
        *[Convolution(16)] * 7,
        *[Convolution(32, 2), *[Convolution(32)] * 5],
        *[Convolution(64, 2), *[Convolution(64)] * 5],
    ],
    "mobilenet": _mobilenet(),
}
#: A Transformer encoder (Vaswani et al., 2017) without dropout. Its mean over time is classified.
BLOCKS, WIDTH, HEADS, INNER_WIDTH = 4, 256, 8, 1024
#: A residual stack of 1-D convolutions, as in WaveNet (van den Oord et al., 2016).
DILATIONS = [2**layer for layer in range(10)]

_SHAPES = {
    "convolutions": (64, 32, 32, 3),
    "mobilenet": (16, 128, 128, 3),
    "transformer": (16, 128, WIDTH),
    "dilated": (4, 4096, 64),
}


def random_batch(case: str) -> tuple[np.ndarray, np.ndarray]:
    """Synthetic inputs and classes."""
    rng, shape = np.random.default_rng(0), _SHAPES[case]
    return rng.standard_normal(shape, np.float32), rng.integers(CLASSES, size=shape[0])
