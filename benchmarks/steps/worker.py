"""Runs one implementation: a step for each line on standard input, answered by a line of JSON."""

import importlib
import json
import math
import resource
import sys
import time

from benchmarks.steps import CASES


def main(case: str, implementation: str) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    module, function = CASES[case][implementation].split(".")
    build = getattr(importlib.import_module(f"benchmarks.steps.{module}"), function)
    step = None
    for _ in sys.stdin:
        start = time.perf_counter()
        step = step or build(case)
        if not math.isfinite(step()):
            sys.exit(f"The loss of {implementation} on {case} is not finite.")
        seconds = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak_bytes = peak if sys.platform == "darwin" else peak * 1024
        print(json.dumps([seconds, peak_bytes]), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
