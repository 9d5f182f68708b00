import gc
import subprocess
import sys

import pytest

from newbob.utils.runtime import collector_paused

PROGRAM = """
import gc, sys
from newbob.utils.runtime import import_tensorflow
import_tensorflow()
import tensorflow as tf
print("keras" in sys.modules, gc.isenabled())
print(tf.keras.optimizers.SGD.__name__, "keras" in sys.modules)
"""


def test_keras_loads_only_when_it_is_used(tmp_path):
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, text=True)
    assert output.split() == ["False", "True", "SGD", "True"]


def test_the_collector_runs_again_after_an_error():
    with pytest.raises(ZeroDivisionError), collector_paused():
        _ = 1 / gc.isenabled()
    assert gc.isenabled()
