"""How the shipped model `denoiser` is trained: 80 minutes on one core.

    newbob --params params/speech/denoiser.py --set data=path/to/data

`data` holds clean/, noise/ and rir/. The network sees the whole clip. pretrained/README.md has the
data and the scores.
"""

from dataclasses import replace

from newbob.params.speech import best

PARAMS = replace(
    best.PARAMS,
    band_encoder_size=96,
    # Everyday noise is mild, distant and heavy in the bass, and people pause.
    snr_range=(-2, 20),
    max_noises=3,
    babble_share=0.25,
    noise_reverb_share=0.5,
    noise_bass_db=20,
    pause_share=0.3,
    speechless_share=0.04,  # or long pauses stay noisy
    jump_share=0.15,
    speech_speed_change=0.12,
    speech_filter_db=4,
    speech_low_cut_hz=50,  # or the network learns to keep rumble, which "clean" speech has too
    clean_share=0.0,
    untouched_share=0.1,  # a good recording is left as it is
    reverb_share=0.06,
    reverb_target="reverberant",
    # Each term guards a score that the others would trade away.
    perceptual_weight=0.11,
    stoi_weight=0.8,
    si_sdr_weight=0.013,
    si_sdr_ceiling=30,
    envelope_weight=0.025,
    consistent_spectrum=True,
    # The data is small, so nearly all of it trains.
    validation_fraction=0.02,
    test_fraction=0,
    noise_fraction=0,
    batch_size=6,
    learning_rate=4e-3,
    schedule="cosine",
    serve="latest",  # the validation mixtures have no long pauses, silence or jumps to judge by
    examples_per_epoch=3600,
    max_epochs=28,
    max_minutes=None,
    rumble_cut_db=30,  # the network would remove all of it, or at times none
)
