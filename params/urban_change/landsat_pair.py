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
    tile_size=16,
    block_tiles=5,
    standardize=True,
    augment=True,
    optical_filters=16,
    recurrent_dropout=0.1,
    batch_size=16,
    optimizer="adam",
    momentum=0.9,
    learning_rate=5e-3,
    max_epochs=30,
)
