"""Writes docs/settings.md from the dataclasses. Run it with `make docs`."""

import importlib
from pathlib import Path

from newbob.utils.params import Params, Stage
from newbob.utils.params.fields import declarations, defaults, describe_type
from newbob.utils.params.stored import show, to_json
from newbob.utils.runtime import configure_tensorflow

DOCS = Path(__file__).parent
INTRODUCTION = """# Settings

`make docs` generates this page from the dataclasses. `--show-params` prints an experiment's values.

Set them in a params file, or with `--set NAME=VALUE`, as in `--set clip_norm=None`,
`--set snr_range=-5,20` or `--set "test_sets={office: path/to/pairs}"`. A relative path starts at
the current folder. Settings marked † may be edited between the restarts of a run, and given to
`--infer`.
"""


def table(cls: type, inherited: dict[str, object]) -> str:
    """The settings of `cls`, but for those that it inherits with their defaults."""
    lines = ["| setting | default | type | meaning |", "|---|---|---|---|"]
    for name, default in defaults(cls).items():
        if name not in inherited or inherited[name] != default:
            declared = declarations(cls)[name]
            value = default.__name__ if isinstance(default, type) else show(to_json(default))
            limits = "".join(f"; {kind} {bound}" for kind, bound in declared.bounds)
            kind = describe_type(declared.annotation) + limits
            cells = f"`{name}`{' †' * declared.free}", f"`{value}`", kind, declared.meaning
            lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines) + "\n"


def page() -> str:
    """The whole page."""
    parts = [INTRODUCTION, "## Every recipe: `Params`\n", table(Params, {})]
    parts += ["## One of `stages`: `Stage`\n", table(Stage, {})]
    for marker in sorted(DOCS.parent.glob("data/*/__init__.py")):
        recipe = importlib.import_module(f"newbob.models.{marker.parent.name}")
        for name, cls in sorted(vars(recipe).items()):
            if isinstance(cls, type) and issubclass(cls, Params):
                parts += [f"## {marker.parent.name}: `{name}`\n", table(cls, defaults(Params))]
    return "\n".join(parts)


if __name__ == "__main__":
    configure_tensorflow()
    (DOCS / "settings.md").write_text(page(), encoding="utf-8")
