"""A few more minutes of training, which adapt the shipped model `denoiser` to your own data.

    newbob --params params/speech/denoiser_finish.py --set data=path/to/data \
        --set init_from=denoiser --set reverb_share=None

The last setting spares you a folder of room impulse responses.
"""

from dataclasses import replace

from newbob.params.speech import denoiser

PARAMS = replace(
    denoiser.PARAMS,
    seed=denoiser.PARAMS.seed + 1,  # new mixtures
    learning_rate=1e-3,
    examples_per_epoch=2000,
    max_epochs=3,
)
