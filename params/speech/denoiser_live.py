"""How the shipped model `denoiser_live` is trained: 70 minutes on one core.

    newbob --params params/speech/denoiser_live.py --set data=path/to/data

It is `denoiser` made causal, with 40 ms of latency.
"""

from dataclasses import replace

from newbob.params.speech import denoiser

PARAMS = replace(
    denoiser.PARAMS,
    network="UNIGRU",
    input_mean="running",
    fft_size=640,
    hop_size=320,
    clip_seconds=2.5,  # longer, so that the state learns to last
    jump_share=0.25,  # it must notice a jump without hearing what follows
    batch_size=4,
    examples_per_epoch=2400,
    validation_examples=64,
    max_epochs=25,
)
