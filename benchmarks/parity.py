"""Builds the whole chain, and compares every field in the shards with its outside reference.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.parity ljspeech

The tests do the same for a few clips. It exits 1 if a field is out of tolerance.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from tests.common.parity import CORPORA, TOLERANCES, measure
from tests.common.seeded_snac import save_seeded_model


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=CORPORA)
    parser.add_argument("--snac", choices=["24khz", "32khz", "44khz"], default="24khz")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    if "SPEECHBUILD_CORPORA" not in os.environ:
        parser.error("set SPEECHBUILD_CORPORA")
    corpora = Path(os.environ["SPEECHBUILD_CORPORA"]).resolve()
    with tempfile.TemporaryDirectory() as work:
        speech = corpora / "ljspeech" / "wavs" / "LJ001-0002.wav"
        model = save_seeded_model(Path(work, "model"), arguments.snac, speech)
        corpus = corpora / arguments.corpus
        parity = measure(corpus, model, Path(work), arguments.limit, arguments.device)
    print(f"{parity.clips:,} clips, {len(parity.codes):,} distinct SNAC codes")
    for name, error in parity.worst.items():
        print(f"{name:<20}largest error {error:.2g}, of {TOLERANCES[name]:g} allowed")
    for name, total in parity.total.items():
        print(f"{name:<20}the same at {parity.same[name]:,} of {total:,}")
    if failures := parity.failures():
        print("Out of tolerance:", "; ".join(failures))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
