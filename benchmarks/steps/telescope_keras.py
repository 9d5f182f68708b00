"""The telescope MobileNet in Keras 3: the block sees every telescope, and triggers mask it."""

import keras
from keras import layers, ops

from benchmarks.steps import Step
from benchmarks.steps.telescope_case import EVENTS, IMAGE_SHAPE, POSITIONS, TELESCOPES, random_batch


def _normalised_relu() -> list[layers.Layer]:
    return [layers.BatchNormalization(momentum=0.95, scale=False), layers.ReLU()]


def _separable(*sizes: tuple[int, int]) -> list[layers.Layer]:
    stack = []
    for filters, strides in sizes:
        stack += [layers.DepthwiseConv2D(3, strides, "same", use_bias=False), *_normalised_relu()]
        stack += [layers.Conv2D(filters, 1, use_bias=False), *_normalised_relu()]
    return stack


def keras_layers(case: str) -> Step:
    block = keras.Sequential(
        [
            layers.Conv2D(8, 3, 2, "same", use_bias=False),
            *_normalised_relu(),
            *_separable((16, 1), (16, 2), (32, 1), (32, 2), *[(64, 1)] * 6),
        ]
    )
    head = keras.Sequential(
        [
            *_separable((512, 1), (512, 1), (512, 1), (1024, 1)),
            layers.GlobalAveragePooling2D(),
            layers.Dropout(0.1),
            layers.Dense(2),
        ]
    )
    images = keras.Input(batch_shape=(EVENTS, TELESCOPES, *IMAGE_SHAPE))
    triggers = keras.Input(batch_shape=(EVENTS, TELESCOPES))
    parts = []
    for telescope, own in enumerate(ops.unstack(images, axis=1)):
        trigger = ops.reshape(triggers[:, telescope], (EVENTS, 1, 1, 1))
        maps = block(own) * trigger
        plane = ops.ones_like(maps[..., :1])
        parts += [maps, plane * POSITIONS[telescope], plane * trigger]
    model = keras.Model([images, triggers], head(ops.concatenate(parts, -1)))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(1e-3), loss, jit_compile=False)
    *inputs, labels = random_batch()
    return lambda: float(model.train_on_batch(inputs, labels))
