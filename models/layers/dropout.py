"""Dropout whose masks are a function of each example's seed, so that runs resume exactly."""

import zlib

import tensorflow as tf

tf1 = tf.compat.v1

_GOLDEN = 0x9E3779B1  # a prime near 2**32 / golden ratio, for multiplicative hashing


def _scramble(bits: tf.Tensor) -> tf.Tensor:
    """A bijection of uint32 in which every input bit reaches every output bit (MurmurHash3's)."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        shifted = tf.bitwise.right_shift(bits, tf.constant(shift, tf.uint32))
        bits = tf.bitwise.bitwise_xor(bits, shifted) * tf.constant(factor, tf.uint32)
    return bits


def dropout(x: tf.Tensor, rate: float, seeds: tf.Tensor | None, name: str) -> tf.Tensor:
    """Zero a share `rate` of `x` [B, ...] and scale up the rest; `seeds=None` turns it off.

    An element's fate depends on its row's seed (int64 [B]), the variable scope, `name` and its
    coordinates: not on the other rows, nor on padding at the end of any axis.
    """
    if not 0 <= rate < 1:
        raise ValueError(f"The rate of dropout {name!r} must be at least 0 and below 1: {rate}.")
    if seeds is None or rate == 0:
        return x
    xor = tf.bitwise.bitwise_xor
    scope = f"{tf1.get_variable_scope().name}/{name}"
    with tf.name_scope("dropout"):
        salts = [
            tf.constant(zlib.crc32(f"{scope}:{axis}".encode()), tf.uint32)
            for axis in range(x.shape.rank)
        ]
        halves = tf.bitcast(tf.convert_to_tensor(seeds, tf.int64), tf.uint32)  # [B, 2]
        bits = xor(_scramble(xor(halves[:, 0], salts[0])), halves[:, 1])
        for axis in range(1, x.shape.rank):
            coordinates = tf.cast(tf.range(tf.shape(x)[axis]), tf.uint32)
            bits = xor(_scramble(bits)[..., None], _scramble(xor(coordinates, salts[axis])))
        # Both operands of the last xor are scrambled already, so one product does at full size.
        uniform = bits * tf.constant(_GOLDEN, tf.uint32)
        kept = uniform >= tf.constant(int(rate * 2**32), tf.uint32)
        return tf.ensure_shape(x * (tf.cast(kept, x.dtype) * (1 / (1 - rate))), x.shape)
