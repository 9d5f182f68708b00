"""Cutting a batch of sequences into blocks of a few fixed shapes, since XLA compiles per shape."""

import tensorflow as tf

# The shapes of a block. A batch takes the first that holds its rows, or several tiles of the last.
_ROWS = (1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 128, 192, 256)
_STEPS = (128, 64, 64, 32, 32, 32, 16, 16, 12, 8, 8, 8, 8)
# Only a narrow cell gets more than 64 rows: a block of so few is too little work for a call.
NARROW_UNITS = 64
WIDE_ROWS = 64


class Blocks:
    """The blocks [steps, rows] that cover a batch [B, T], for one direction.

    Block `tile * per_tile + n` holds the nth run of steps of that tile of rows. Going backwards,
    each sequence starts at its own last frame, so that padding always comes last. A part of a
    batch takes its shape from the `whole` batch's rows, so that all parts share one.
    """

    def __init__(
        self, lengths: tf.Tensor, frames: tf.Tensor, backwards: bool, units: int, whole: tf.Tensor
    ) -> None:
        self._batch, self._frames, self._backwards = tf.size(lengths), frames, backwards
        fitting = [rows for rows in _ROWS if rows <= WIDE_ROWS or units <= NARROW_UNITS]
        choice = tf.reduce_sum(tf.cast(whole > fitting[:-1], tf.int32))
        self.rows, self.steps = tf.gather(_ROWS, choice), tf.gather(_STEPS, choice)
        self.tiles = -(-self._batch // self.rows)
        self.per_tile = tf.maximum(-(-frames // self.steps), 1)
        self.count = self.tiles * self.per_tile
        self._lengths = lengths[:, None]

        ends = self.tile(lengths)[:, None, :]  # [tiles, 1, rows]
        steps = tf.range(self.per_tile * self.steps)[:, None]
        self._remaining = tf.reshape(ends - steps[:: self.steps], [self.count, self.rows])
        starts = self.tile(1 + tf.range(self._batch) * frames)[:, None, :]
        positions = starts + (ends - 1 - steps if backwards else steps)
        positions = tf.where(steps < ends, positions, 0)
        self._positions = tf.reshape(positions, [self.count, self.steps * self.rows])

    def tile(self, values: tf.Tensor) -> tf.Tensor:
        """[B, ...] to [tiles, rows, ...], filled up with zeros."""
        rest = values.shape.as_list()[1:]
        padding = [[0, self.tiles * self.rows - self._batch]] + [[0, 0]] * len(rest)
        return tf.reshape(tf.pad(values, padding), [self.tiles, self.rows, *rest])

    def remaining(self, block: tf.Tensor) -> tf.Tensor:
        """The steps [rows] that each sequence has left when `block` starts."""
        return tf.gather(self._remaining, block)

    def read(self, table: tf.Tensor, block: tf.Tensor) -> tf.Tensor:
        """One block [steps * rows, F] of an `as_table`, with zeros for padding."""
        return tf.gather(table, tf.gather(self._positions, block))

    def join(self, blocks: tf.TensorArray) -> tf.Tensor:
        """All blocks [steps * rows, F] back to [B, T, F]."""
        sequences, steps = tf.range(self._batch)[:, None], tf.range(self._frames)
        if self._backwards:
            steps = tf.where(steps < self._lengths, self._lengths - 1 - steps, steps)
        first_steps = sequences // self.rows * self.per_tile * self.steps
        return tf.gather(blocks.concat(), (first_steps + steps) * self.rows + sequences % self.rows)


def as_table(x: tf.Tensor, features: int) -> tf.Tensor:
    """[B, T, F] to [1 + B * T, F]: a row of zeros, which stands in for padding, then the frames."""
    return tf.concat([tf.zeros([1, features], x.dtype), tf.reshape(x, [-1, features])], 0)
