"""The cases of `benchmarks.train_step`: for each implementation, the function that builds it.

Such a function receives the case's name and returns a `Step`. Each runs in a process of its own,
and is named here as "module.function" so that no process loads another's libraries.
"""

from typing import Callable  # noqa: UP035 (TensorFlow 1.15 needs Python 3.7)

Step = Callable[[], float]  # forward, backward and update; returns the loss

_RECURRENT = {
    "newbob": "recurrent.newbob",
    "xla_loops": "recurrent.xla_loops",
    "pytorch": "recurrent_pytorch.pytorch",
    "keras": "recurrent_keras.keras_layers",
}
_FEEDFORWARD = {"newbob": "feedforward.newbob", "pytorch": "feedforward_pytorch.pytorch"}
_PTB = {"newbob": "ptb.newbob", "tensorflow_1.15": "ptb.tensorflow"}
EXPERIMENTS = {"speech": "exp1", "navigation": "navigation.demo", "air_quality": "air_quality.demo"}
CASES = {
    "bgru_4x48": {
        "newbob": "recurrent.newbob",
        "xla_loops": "recurrent.xla_loops",
        "pytorch": "recurrent_pytorch.dual_path",
        "limit": "recurrent.limit",
    },
    "blstm_2x256": {**_RECURRENT, "while_loop": "recurrent.while_loop", "limit": "recurrent.limit"},
    "tf1_blstm_2x256": {
        "newbob": "tf1_network.newbob",
        "recurrent": "recurrent.newbob",
        "dynamic_rnn": "tf1_network.tensorflow",
        "tensorflow_1.15": "tf1_network.tensorflow",
    },
    "blstm_2x512": _RECURRENT,
    "bgru_2x256": _RECURRENT,
    "lstm_4x200": {**_RECURRENT, "limit": "recurrent.limit"},
    "urban_change": {"newbob": "urban_change.newbob", "keras": "urban_change_keras.keras_layers"},
    "telescope": {"newbob": "telescope.newbob", "keras": "telescope_keras.keras_layers"},
    "convolutions": _FEEDFORWARD,
    "mobilenet": _FEEDFORWARD,
    "transformer": _FEEDFORWARD,
    "ptb_small": _PTB,
    "ptb_medium": _PTB,
    "dilated": {"newbob": "feedforward.newbob"},
    **{name: {"newbob": "experiments.newbob"} for name in EXPERIMENTS},
}
#: Every case also runs as newbob does, but with oneDNN off.
WITHOUT_ONEDNN = "without_onednn"
CASES = {case: {**each, WITHOUT_ONEDNN: each["newbob"]} for case, each in CASES.items()}
