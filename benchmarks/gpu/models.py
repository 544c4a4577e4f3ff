"""Runs `benchmarks.model_batches`, or says that its corpus or its model is not on this machine."""

import os
import sys

from benchmarks import model_batches
from benchmarks.gpu.parts import SKIPPED
from benchmarks.gpu.selection import name_what_is_missing


def main() -> int:
    if not os.environ.get("SPEECHBUILD_CORPORA"):
        print("SPEECHBUILD_CORPORA is not set")
        return SKIPPED
    try:
        return model_batches.main()
    except Exception as error:
        reason = name_what_is_missing(error)
        if reason is None:
            raise
        print(reason)
        return SKIPPED


if __name__ == "__main__":
    sys.exit(main())
