"""Making oneDNN safe for a tensor without rows, as when a detector has found no region.

Its convolutions then return the shape of their input, its gradient of max pooling aborts the
process, and its joint gradient of a kernel and a bias fails. A Reshape, which copies nothing, mends
the first. It also keeps oneDNN from recognising the other two.
"""

import tensorflow as tf

from newbob.utils.tf_internals import replace_input, uses_onednn

_LAYERS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative", "MaxPool", "MaxPool3D")


def allow_empty_batches() -> None:
    """Call this once the default graph is complete, so that no random draw gets another seed."""
    operations = tf.compat.v1.get_default_graph().get_operations()
    # Nothing can be added to a finished loop or branch of TensorFlow 1's.
    if not uses_onednn() or any(op.type == "Switch" for op in operations):
        return
    for op in operations:
        if op.type in _LAYERS:
            _reshape(op.outputs[0], op.outputs[0].consumers())
        elif op.type == "Conv2DBackpropFilter":
            _reshape(op.inputs[2], [op])


def _reshape(x: tf.Tensor, readers: list[tf.Operation]) -> None:
    if not x.shape.rank or x.shape[0]:
        return
    with tf.device(x.device):
        shape = tf.shape(x)
        reshaped = tf.reshape(x, [size or shape[axis] for axis, size in enumerate(x.shape)])
    for reader in readers:
        for index in [index for index, each in enumerate(reader.inputs) if each is x]:
            replace_input(reader, index, reshaped)
