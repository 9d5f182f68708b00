"""Settings with their meanings, for --show-params."""

import textwrap

from newbob.utils.params.base import Params
from newbob.utils.params.fields import declarations, defaults
from newbob.utils.params.stored import show, to_json


def list_params(params: Params) -> str:
    """Every setting's value and meaning, and its default where that differs."""
    usual, lines = to_json(defaults(type(params))), []
    for name, value in to_json(params).items():
        default = "" if value == usual[name] else f"  (default {show(usual[name])})"
        lines.append(f"{name} = {show(value)}{default}")
        meaning = declarations(type(params))[name].meaning
        lines += textwrap.wrap(meaning, 100, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(lines)
