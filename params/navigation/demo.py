"""A small LSTM on 20 synthetic PX4 logs. Its model accepts any real .ulg, but has not learned
how a real vehicle flies.

    python main.py --params params/navigation/demo.py
    python main.py --infer

TODO
"""

from newbob.models.navigation import NavigationParams

PARAMS = NavigationParams(
    window=10,
    rnn_layers=2,
    rnn_size=20,
    standardize=True,
    batch_size=64,
    learning_rate=1e-2,
    decay_epochs=3,
    max_epochs=9,
    pdf_sets=("validation", "inputs"),
)
