import os
import resource

import numpy as np
import pytest

from newbob.data.speech.audio import AudioInfo
from newbob.models.speech.inference.sound_files import write_audio
from newbob.utils.errors import UserError


@pytest.mark.parametrize(
    "format, subtype",
    [("WAV", "PCM_16"), ("FLAC", "PCM_16"), ("OGG", "VORBIS"), ("MP3", "MPEG_LAYER_III")],
)
def test_a_disk_that_fills_just_before_the_end_leaves_the_earlier_file(tmp_path, format, subtype):
    chunks = [np.random.default_rng(0).uniform(-0.3, 0.3, (20000, 1))]
    path, info = tmp_path / "a", AudioInfo(16000, 1, 20000, format, subtype)
    write_audio(path, chunks, info)
    before = path.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) - 50, limits[1]))
    try:
        with pytest.raises(UserError, match="Cannot write"):
            write_audio(path, chunks, info)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir(tmp_path) == ["a"]
    assert path.read_bytes() == before
