"""Trains a small classifier on the spoken digits, with recipes/classification.yaml and Lightning.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.digit_classifier

It exits 1 if the accuracy on the test split is not above 90%.
"""

import os
import sys
import tempfile
from pathlib import Path

import speechbuild
from benchmarks.processes import digits_folder
from tests.common.classifier import accuracy_after_training

RECIPE = Path(__file__).parent.parent / "recipes/classification.yaml"


def main() -> int:
    os.environ["MANIFEST"] = str(digits_folder() / "manifest.jsonl")
    with tempfile.TemporaryDirectory() as work:
        summary = speechbuild.build(RECIPE, output=f"{work}/digits", cache=f"{work}/cache")
        accuracy = accuracy_after_training(summary["output"], max_epochs=8)
    print(f"{accuracy:.1%} of {summary['splits']['test']} held-out clips")
    return accuracy <= 0.9


if __name__ == "__main__":
    sys.exit(main())
