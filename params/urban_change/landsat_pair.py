"""Change between two optical scenes, learned from the masks change.bmp and unchanged.bmp.

    python main.py --params params/urban_change/landsat_pair.py --set data=path/to/landsat_nanjing
    python main.py --infer

Expect RESULT.
"""

from newbob.models.urban_change import UrbanChangeParams

PARAMS = UrbanChangeParams(
    labels="masks",
    branches="optical",
    step_days=None,
    min_frames=2,
    # Labelled pixels are few and scattered, so small tiles waste less.
    tile_size=16,
    block_tiles=5,
    optical_filters=12,
    recurrent_dropout=0.1,
    standardize=True,
    augment=True,
    reverse_time=True,
    brightness_noise=0.2,
    loss="cross_entropy",
    batch_size=16,
    optimizer="adam",
    momentum=0.9,
    learning_rate=1e-2,
    average_decay=0.98,
    max_epochs=45,
    histograms=False,
)
