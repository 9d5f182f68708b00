import numpy as np
import pytest
import soundfile

from newbob.data.speech.corpus import load_corpus, load_test_sets
from newbob.data.speech.settings import SpeechDataParams

RATE = 8000


class Studio:
    """Writes small corpora under `data`, and loads them."""

    def __init__(self, folder):
        self.data, self.cache = folder / "data", folder / "cache"
        self._rng = np.random.default_rng(0)

    def save(self, name, wave=None, rate=RATE, **options):
        path = self.data / name
        path.parent.mkdir(parents=True, exist_ok=True)
        wave = self._rng.uniform(-0.3, 0.3, 6000) if wave is None else wave
        soundfile.write(path, wave, rate, **options)
        return path

    def tone(self, name, hertz):
        return self.save(name, 0.2 * np.sin(2 * np.pi * hertz * np.arange(RATE) / RATE))

    def mixable(self, speakers=4, utterances=3, noises=4):
        for speaker in range(speakers):
            for take in range(utterances):
                self.save(f"clean/s{speaker}/u{take}.wav")
        for index in range(noises):
            self.save(f"noise/type{index}/n.wav")

    def paired(self, count=6, length=6000):
        """Each noisy file is twice its clean one."""
        for index in range(count):
            wave = self._rng.integers(-5000, 5000, length, np.int16)
            self.save(f"clean/u{index}.wav", wave)
            self.save(f"noisy/u{index}.FLAC", 2 * wave)

    def params(self, **settings):
        small = {"examples_per_epoch": 12, "validation_examples": 5, "test_examples": 4}
        return SpeechDataParams(**{"data": self.data, "clip_seconds": 0.5, **small, **settings})

    def corpus(self, **settings):
        return load_corpus(self.params(**settings), self.cache)

    def test_sets(self, **settings):
        return load_test_sets(self.params(**settings), self.cache)

    def batch(self, count=12, **settings):
        """Training examples from a corpus of which nothing is held out."""
        unsplit = {"test_fraction": 0, "validation_examples": 0, "examples_per_epoch": count}
        return self.corpus(**unsplit | settings).train.read(np.arange(count), np.arange(count))


@pytest.fixture
def studio(tmp_path):
    return Studio(tmp_path)
