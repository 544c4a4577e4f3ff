"""Cuts a recording into given sentences with ctc-segmentation, as its README does."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def segments(
    log_probs: NDArray[np.float32], classes: list[str], sentences: list[str], free_blanks: bool
) -> list[tuple[float, float, float]]:
    """Return each sentence's start, end and score. `free_blanks` is its option for asides."""
    import ctc_segmentation

    config: Any = ctc_segmentation.CtcSegmentationParameters(char_list=classes)
    config.index_duration = 0.02
    config.blank_transition_cost_zero = free_blanks
    # It ends a sentence as its last symbol begins, so that symbol should be the delimiter.
    spelt = ["|".join([*sentence.upper().split(), ""]) for sentence in sentences]
    truth, begins = ctc_segmentation.prepare_text(config, spelt)
    times, probabilities, _ = ctc_segmentation.ctc_segmentation(config, log_probs, truth)
    return list(
        ctc_segmentation.determine_utterance_segments(config, begins, probabilities, times, spelt)
    )
