"""The loss on a few small batches of unequal utterances, for compute-sanitizer to watch.

    compute-sanitizer python -m benchmarks.gpu.ragged_loss --device cuda

It fails if a loss or a gradient differs from the recursion in float64.
"""

import argparse
from typing import Any

import torch

from tests.common.rnnt_references import by_recursion
from tests.plugins.rnnt_loss import problems

#: Each utterance's frames and labels, and the classes. No size is a multiple of a warp.
_PROBLEMS = [
    ([(1, 0), (7, 3), (2, 5)], 5),
    ([(37, 9), (20, 35)], 131),
    ([(5, 2), (3, 3)], 4099),
    ([(3, 1100), (2, 40)], 7),
]
_OPTIONS: list[dict[str, Any]] = [{}, {"fastemit_lambda": 0.01, "big_blank_durations": (2, 4)}]


def main(device: str) -> None:
    helpers: Any = problems
    for dtype in (torch.float32, torch.float16):
        for lengths, classes in _PROBLEMS:
            for options in _OPTIONS:
                big_blanks = len(options.get("big_blank_durations", ()))
                logits, *others = helpers.problem(lengths, classes, big_blanks=big_blanks)
                helpers.assert_matches(device, [logits.to(dtype), *others], by_recursion, **options)
                print(f"{dtype}, {lengths}, {classes} classes, {options}: as the reference")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    main(parser.parse_args().device)
