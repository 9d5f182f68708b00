"""Train, run, compare and export models. An experiment is a params file."""

import argparse
import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path

EXAMPLES = """examples:
  %(prog)s --params params/exp1.py            train, or continue training
  %(prog)s --infer                            score the run trained last on its test data
  %(prog)s --infer noisy/ --output cleaned/   run it on your own files
  %(prog)s --infer talk.wav --model denoiser  clean a recording, with no training
  %(prog)s --script train.py --epochs 3       run a TensorFlow 1 script, unedited
"""
# A flag, and the actions that it goes with. None stands for training.
GOES_WITH = {
    "fresh": (None, "sweep"),
    "workers": (None, "sweep"),
    "output": ("infer", "export", "compare", "prepare"),
    "reference": ("infer",),
    "checkpoint": ("infer", "export"),
    "model": ("infer", "export"),
    "set": (None, "sweep", "prepare", "show_params", "infer", "export", "cache", "script"),
}
NEED_PARAMS = (None, "prepare", "show_params", "sweep")
TF1_ACTIONS = ("script", "check_tf1")
ACTIONS = ("prepare", "show_params", "sweep", "infer", "export", "compare", "cache", *TF1_ACTIONS)


def make_parser() -> argparse.ArgumentParser:
    """The command line."""
    from newbob.utils.version import VERSION

    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"newbob {VERSION}")
    add = parser.add_argument_group("the experiment").add_argument
    add("--params", type=Path, metavar="FILE", help="the params file")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="change a setting")
    add("--run-dir", type=Path, metavar="DIR", help="the run folder (default: runs/<file's name>)")

    add = parser.add_argument_group("training").add_argument
    add("--fresh", action="store_true", help="move the old run aside and start again")
    add("--workers", type=int, metavar="N", help="train on N local processes")

    add = parser.add_argument_group("other actions").add_mutually_exclusive_group().add_argument
    add(
        "--prepare",
        action="store_true",
        help="check the data; with --output, write it in tidy form",
    )
    add("--show-params", action="store_true", help="print every setting with its meaning")
    add("--sweep", action="append", metavar="NAME=V1,V2", help="train each combination; compare")
    add("--infer", nargs="*", type=Path, metavar="INPUT", help="run on test data, or on INPUT")
    formats = ("savedmodel", "onnx", "onnx-int8", "h5", "checkpoint")
    add("--export", choices=formats, help="write the best model")
    add("--compare", nargs="+", type=Path, metavar="RUN", help="show runs side by side")
    add(
        "--cache",
        nargs="?",
        const="show",
        choices=("show", "tidy", "free"),
        help="show the cache that runs share; remove what is outdated, or all that is not in use",
    )
    add(
        "--script",
        metavar="FILE",
        help="run a TF1 script, or -m MODULE; all that follows is its own",
    )
    add("--check-tf1", type=Path, metavar="FOLDER", help="list the names that --script would lack")

    add = parser.add_argument_group("for --infer, --export and --compare").add_argument
    add("--output", type=Path, metavar="DIR", help="where the results go")
    add("--reference", type=Path, metavar="PATH", help="the truth to score INPUT against")
    add("--checkpoint", metavar="NAME", help="a checkpoint other than the best")
    add("--model", type=Path, metavar="MODEL", help="an .h5 file, denoiser or denoiser_live")
    return parser


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The flags, with `action` added. Exits with status 2 if they do not go together."""
    parser = make_parser()
    own, script = _split_at_script(argv)
    flags = parser.parse_args(own)
    given = {name for name, value in vars(flags).items() if value is not parser.get_default(name)}
    flags.action = next((name for name in ACTIONS if name in given), None)
    for name, actions in GOES_WITH.items():
        if name in given and flags.action not in actions:
            wanted = " or ".join(f"--{each}" if each else "training" for each in actions)
            parser.error(f"--{name} goes with {wanted.replace('_', '-')}")
    if flags.action in NEED_PARAMS and not flags.params:
        parser.error("name an experiment, as in --params params/exp1.py")
    if flags.action in TF1_ACTIONS and (flags.params or flags.run_dir):
        parser.error("--script and --check-tf1 take neither --params nor --run-dir")
    if flags.model and (flags.run_dir or flags.checkpoint):
        parser.error("--model replaces --run-dir and --checkpoint; give only one")
    if flags.reference and not flags.infer:
        parser.error("--reference needs your files, as in --infer INPUT --reference PATH")
    if flags.workers is not None and not 1 <= flags.workers <= 256:
        parser.error("--workers must be from 1 to 256")
    flags.argv, flags.script = list(argv), script
    return flags


def _split_at_script(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """newbob's own words, and the script's, which argparse must not see: it would drop a "--"."""
    for at, word in enumerate(argv):
        flag, _, file = word.partition("=")
        if flag == "--script" and (script := [file] * bool(file) + list(argv[at + 1 :])):
            return [*argv[:at], f"--script={script[0]}"], script
    return list(argv), []


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    try:
        flags = parse(sys.argv[1:] if argv is None else argv)
    except SystemExit as refusal:
        return int(refusal.code or 0)
    if flags.action in TF1_ACTIONS:
        return _run_tf1_action(flags)
    from newbob.utils.commands.dispatch import dispatch

    return dispatch(flags)


def _run_tf1_action(flags: argparse.Namespace) -> int:
    """Unlike `dispatch`, this leaves signals, standard output and errors to the script."""
    from newbob.utils.errors import UserError
    from newbob.utils.log import log, terminal_log
    from newbob.utils.runtime import configure_tensorflow, import_tensorflow

    configure_tensorflow()  # not with oneDNN, whose faults are mended only in a Model's graphs
    import_tensorflow()
    with terminal_log(sys.stderr if flags.script else sys.stdout):
        try:
            from newbob.models.tf1.scripts import check_project, run_script

            if flags.script:
                return run_script(flags.script, flags.set)
            return check_project(flags.check_tf1)
        except UserError as error:
            log.error("%s", error)
            return 2


def _import_this_checkout() -> None:
    """Make this folder the package `newbob`, and leave the names of its subfolders to users."""
    root = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != root]
    spec = importlib.util.spec_from_file_location("newbob", root / "__init__.py")
    assert spec and spec.loader
    sys.modules["newbob"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["newbob"])


if __name__ == "__main__":
    _import_this_checkout()
    sys.exit(main())
