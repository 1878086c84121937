"""Counts the node tests of ONNX that pass, by how much of each the host does.

python tests/python/count_host_steps.py [--device cuda] [--jobs N]

Exits 1 unless, in 85% of those that pass, the host neither computes a result nor waits for the
device between steps. Sizes that it takes from the inputs beforehand are counted apart.
"""

import argparse
import multiprocessing
import sys
import warnings
from collections import Counter

from onnx.backend.test.loader import load_model_tests

import ingot
from test_operators import Case

FAILED = "do not pass"
ALONE = "have only steps of the device"
SIZED = "have those, after sizes that the host takes from the inputs"
WAITING = "have a size or a condition that the host waits for"
HOSTED = "have a step that the host computes"


def classify(index):
    try:
        steps = Case(TESTS[index]).check(ARGUMENTS.device, with_constants=False).steps
    except (AssertionError, ingot.Error):
        return FAILED
    if any(step.on_reference for step in steps):
        return HOSTED
    tactics = {step.tactic for step in steps}
    return WAITING if "host" in tactics else SIZED if "from inputs" in tactics else ALONE


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--list", action="store_true", help="name those with a host step")
    ARGUMENTS = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):
        TESTS = load_model_tests(kind="node")
    with multiprocessing.get_context("fork").Pool(ARGUMENTS.jobs) as pool:
        kinds = pool.map(classify, range(len(TESTS)), chunksize=8)
    counts = Counter(kinds)
    passed = len(kinds) - counts[FAILED]
    print(f"{passed} of {len(kinds)} pass. Of those:")
    for kind in (ALONE, SIZED, WAITING, HOSTED):
        print(f"{counts[kind]:5} ({counts[kind] / passed:5.1%}) {kind}")
        if ARGUMENTS.list and kind != ALONE:
            print(*(test.name for test, own in zip(TESTS, kinds, strict=True) if own == kind))
    sys.exit(counts[ALONE] + counts[SIZED] < 0.85 * passed)
