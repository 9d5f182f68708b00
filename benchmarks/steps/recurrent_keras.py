"""The recurrent cases in Keras 3 on TensorFlow, without masks."""

import keras
import numpy as np

from benchmarks.steps import Step
from benchmarks.steps.networks import NETWORKS


def keras_layers(case: str) -> Step:
    net = NETWORKS[case]
    cell = keras.layers.LSTM if net.cell == "lstm" else keras.layers.GRU
    y = x = keras.Input(batch_shape=net.input_shape)
    for _ in range(net.layers):
        layer = cell(net.units, return_sequences=True)
        y = (keras.layers.Bidirectional(layer) if net.bidirectional else layer)(y)
    if net.bidirectional:
        y = x * keras.layers.Dense(net.outputs, "sigmoid")(y)
    else:
        y = keras.layers.Dense(net.outputs)(y[:, -1])
    model = keras.Model(x, y)
    # XLA makes these cases slower on a CPU.
    model.compile(keras.optimizers.Adam(1e-3), "mse", jit_compile=False)
    random = np.random.default_rng(0)
    batch = random.random(net.input_shape, np.float32), random.random(net.target_shape, np.float32)
    return lambda: float(model.train_on_batch(*batch))
