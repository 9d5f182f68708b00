"""What keeps XLA from compiling again for each batch."""

import pytest
import tensorflow as tf

from newbob.models.layers.blocks import Blocks
from newbob.models.layers.cells import GRU
from newbob.models.layers.steps import backward_block


@pytest.mark.parametrize("units, fewest_rows", [(32, 193), (256, 49)])
def test_large_batches_of_any_length_share_one_shape_of_block(graph, units, fewest_rows):
    lengths = tf.compat.v1.placeholder(tf.int32, [None])
    blocks = Blocks(lengths, tf.reduce_max(lengths), False, units, tf.size(lengths))
    with tf.compat.v1.Session() as session:
        shapes = {
            session.run((blocks.steps, blocks.rows), {lengths: [frames] * rows})
            for rows in (fewest_rows, 500, 731, 2000)
            for frames in (1, 33, 130)
        }
    assert len(shapes) == 1


def test_the_lengths_are_not_compiled_into_the_loop():
    shapes = {"kernel": [2, 6], "recurrent": [2, 4], "candidate": [2, 2], "bias": [6]}
    w, x = {name: tf.ones(shape) for name, shape in shapes.items()}, tf.ones([8, 2])
    flipped = tf.nest.map_structure(tf.transpose, w)
    saved = {name: tf.ones([8, size]) for name, size in GRU(2).saved_sizes.items()}
    arguments = GRU(2), w, flipped, x, tf.constant([3]), saved, x, (tf.ones([1, 2]),), w
    program = backward_block.experimental_get_compiler_ir(*arguments)("hlo")
    signature = program.splitlines()[0]
    assert "s32[1]" in signature  # a value that XLA takes as a constant is no argument
