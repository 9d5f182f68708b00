"""--export: write the chosen model for others to use."""

import argparse
from pathlib import Path

from newbob.utils.commands.infer import choose_model
from newbob.utils.export.exporter import export


def export_model(flags: argparse.Namespace) -> int:
    """Export into --output, or else export/ in the run folder."""
    trained, folder = choose_model(flags)
    name = folder.name if folder else flags.model.stem.removesuffix("_my_model")
    output = flags.output or (folder.path if folder else Path()) / "export"
    export(trained, flags.export, output, name)
    return 0
