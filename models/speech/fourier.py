"""The real Fourier transform as two small matrix products, which convert to ONNX.

This is one step of Cooley and Tukey (1965). With N = P x Q, sample n is Q p + q, and bin k is
a + P b. The first product takes p to a, and the second q to b. Parts are real, then imaginary.
"""

import numpy as np
import tensorflow as tf


def rfft(frames: tf.Tensor, size: int) -> tuple[tf.Tensor, tf.Tensor]:
    """[B, T, size] to the real and the imaginary part [B, T, size / 2 + 1]. `size` is even."""
    first, second = _matrices(size)
    p, two_q, two_b = second.shape
    x = tf.matmul(first, tf.reshape(frames, [-1, p, two_q // 2]))
    x = tf.matmul(tf.transpose(tf.reshape(x, [-1, p, two_q]), [1, 0, 2]), second)
    shape = tf.shape(frames)
    x = tf.reshape(tf.transpose(x, [1, 2, 0]), [shape[0], shape[1], two_b * p])
    bins, half = size // 2 + 1, two_b * p // 2
    return x[:, :, :bins], x[:, :, half : half + bins]


def irfft(real: tf.Tensor, imag: tf.Tensor, size: int) -> tf.Tensor:
    """The reverse: the same products transposed, and in the other order."""
    first, second = _matrices(size)
    p, two_q, two_b = second.shape
    # A complex bin also stands for its mirror image among the negative frequencies.
    scale = np.array([1, *[2] * (size // 2 - 1), 1], np.float32) / size
    unused = [[0, 0], [0, 0], [0, two_b * p // 2 - len(scale)]]
    x = tf.concat([tf.pad(part * scale, unused) for part in (real, imag)], -1)
    x = tf.matmul(tf.transpose(tf.reshape(x, [-1, two_b, p]), [2, 0, 1]), second.swapaxes(1, 2))
    x = tf.matmul(first.T, tf.reshape(tf.transpose(x, [1, 0, 2]), [-1, 2 * p, two_q // 2]))
    return tf.reshape(x, [tf.shape(real)[0], tf.shape(real)[1], size])


def _matrices(size: int) -> tuple[np.ndarray, np.ndarray]:
    """[a and part, p], and for each a [part and q, part and b]."""
    q = min((n for n in range(2, size + 1, 2) if size % n == 0), key=lambda n: n + size // n)
    p = size // q
    a, b = np.arange(p), np.arange(q // 2 + 1)
    first = _turned(np.outer(a, a) / p)
    second = _turned(np.arange(q)[:, None] * (a[:, None, None] + p * b) / size)
    return (
        np.stack([first.real, first.imag], 1).reshape(2 * p, p),
        np.block([[second.real, second.imag], [-second.imag, second.real]]),
    )


def _turned(turns: np.ndarray) -> np.ndarray:
    """Rounded, so that the first and the last bin come out exactly real."""
    return np.exp(-2j * np.pi * turns).round(9).astype(np.complex64)
