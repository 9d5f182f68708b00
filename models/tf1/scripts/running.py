"""--script: a TensorFlow 1 script as the main program of this process."""

import collections.abc
import importlib.machinery
import logging
import os
import runpy
import sys
import time
import traceback
from collections.abc import Sequence
from pathlib import Path

import tensorflow

from newbob.models import tf1
from newbob.models.tf1.namespaces import ROOT, namespace
from newbob.models.tf1.scripts.checking import CONVERT, describe_syntax_error
from newbob.models.tf1.scripts.imports import is_own, redirect_imports
from newbob.models.tf1.scripts.old_numpy import restore_numpy
from newbob.utils.devices import Loops
from newbob.utils.errors import UserError
from newbob.utils.graphs.sums import with_joined_products
from newbob.utils.tf_internals import replacing_outputs

_VERSION = "1.15.5"


def run_script(words: Sequence[str], settings: Sequence[str]) -> int:
    """Do what `python WORDS` did. The script's own errors and its `sys.exit` pass through."""
    loops = Loops(_read_settings(settings), fast_with_tf1_control_flow=True)
    as_module = words[0] == "-m"
    folder, home = _find_module(words[1:]) if as_module else _find_file(Path(words[0]))
    sys.argv, Loops.default = list(words[as_module:]), loops
    sys.path.insert(0, str(folder))
    _turn_back_time()
    redirect_imports(home)
    try:
        with replacing_outputs(with_joined_products):
            if as_module:
                runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
            else:
                runpy.run_path(sys.argv[0], run_name="__main__")
    except SyntaxError as error:
        if not is_own(error.filename or "<unknown>", home):
            raise
        raise UserError(f"{describe_syntax_error(error)} {CONVERT}") from error
    except (ImportError, UserError) as error:
        if isinstance(error, ImportError) and not (error.name or "").startswith(ROOT):
            raise  # a missing library is Python's to report
        raise _with_place(error, home) from error
    return 0


def _read_settings(settings: Sequence[str]) -> bool:
    """The value of compile_loops."""
    values = {"compile_loops=true": True, "compile_loops=false": False}
    for each in settings:
        if each.lower() not in values:
            raise UserError(
                f"--set {each} does not apply to a script; only compile_loops=False does. "
                "Put the script's own arguments after its name."
            )
    return values[settings[-1].lower()] if settings else True


def _find_file(file: Path) -> tuple[Path, Path]:
    """The folder that Python puts first on its path, and the project's folder."""
    if not file.is_file():
        raise UserError(f"There is no script {file}. Check the path given to --script.")
    return file.resolve().parent, file.resolve().parent


def _find_module(words: Sequence[str]) -> tuple[Path, Path]:
    """The same for `-m`. Only the topmost package is looked for, which runs none of it."""
    package = words[0].partition(".")[0] if words else ""
    if not package:
        raise UserError("Name the module, as in --script -m package.train.")
    here = Path.cwd()
    spec = importlib.machinery.PathFinder.find_spec(package, [os.fspath(here), *sys.path])
    if spec is None:
        raise UserError(f"There is no module {package}. Run this in the folder that holds it.")
    return here, Path([*(spec.submodule_search_locations or ()), spec.origin or ""][0]).resolve()


def _turn_back_time() -> None:
    """Graph mode, with 1.15's variables, shapes and control flow, and what Python then had."""
    tensorflow.compat.v1.disable_v2_behavior()
    # Scripts choose their code by the version, or refuse any but 1.
    version = namespace(f"{ROOT}.version", tensorflow.compat.v1.version, VERSION=_VERSION)
    vars(tf1).update(__version__=_VERSION, VERSION=_VERSION, version=version)
    logging.getLogger("tensorflow").setLevel(logging.NOTSET)  # tf.logging is the script's
    # Scripts define this flag, which later versions of absl took for their own.
    tf1.flags.FLAGS["log_dir"].allow_override = True
    restore_numpy()
    for name in collections.abc.__all__:
        vars(collections).setdefault(name, vars(collections.abc)[name])
    vars(time).setdefault("clock", time.perf_counter if os.name == "nt" else time.process_time)


def _with_place(error: Exception, home: Path) -> UserError:
    """One line for what newbob lacks or refuses, with the project's last line."""
    text = str(error)
    if isinstance(error, ImportError):
        text = f"{text.partition(' (')[0].replace(ROOT, 'tensorflow')}."
    if isinstance(error, ImportError | AttributeError):
        text += " newbob --check-tf1 FOLDER lists every name that a project would miss."
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_own(frame.filename, home)]
    return UserError(f"{own[-1].filename}, line {own[-1].lineno}: {text}" if own else text)
