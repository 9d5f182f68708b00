"""The urban change network in Keras 3, spared masks and the slow TimeDistributed wrapper."""

import keras
from keras import KerasTensor, layers, ops

from benchmarks.steps import Step
from benchmarks.steps.urban_change_case import FRAMES, SAR_BANDS, SIZE, WINDOWS, random_batch


def _blocks(x: KerasTensor, filters: int, count: int) -> KerasTensor:
    for _ in range(count):
        x = ops.relu(layers.BatchNormalization()(layers.Conv2D(filters, 3, padding="same")(x)))
    return x


def _branch(frames: KerasTensor, filters: int, blocks: int) -> KerasTensor:
    x = _blocks(ops.reshape(frames, (WINDOWS * FRAMES, SIZE, SIZE, -1)), filters, blocks)
    return layers.ConvLSTM2D(
        filters,
        3,
        padding="same",
        recurrent_activation=lambda gate: ops.clip(0.2 * gate + 0.5, 0, 1),
        recurrent_dropout=0.4,
    )(ops.reshape(x, (WINDOWS, FRAMES, SIZE, SIZE, filters)))


def _tanimoto(label: KerasTensor, change: KerasTensor) -> KerasTensor:
    y, p = label[:, 1:-1, 1:-1], change[:, 1:-1, 1:-1]
    pairs = ((y, p), (1 - y, 1 - p))
    return 1 - sum(ops.sum(a * b) / (ops.sum(a * a + b * b - a * b) + 1e-4) for a, b in pairs) / 2


def keras_layers(case: str) -> Step:
    batch, labels = random_batch()
    frames = keras.Input(batch_shape=batch.shape)
    states = [_branch(frames[..., :SAR_BANDS], 10, 1), _branch(frames[..., SAR_BANDS:], 26, 2)]
    change = layers.Conv2D(1, 1, activation="sigmoid")(_blocks(ops.concatenate(states, -1), 8, 2))
    model = keras.Model(frames, change[..., 0])
    assert sum(weight.numpy().size for weight in model.trainable_weights) == 68_913
    model.compile(keras.optimizers.Adam(1e-3), _tanimoto, jit_compile=False)
    return lambda: float(model.train_on_batch(batch, labels))
