import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speechbuild_snac import codes_to_tokens, tokens_to_codes

CODES = [[1, 2], [10, 11, 12, 13], [20, 21, 22, 23, 24, 25, 26, 4095]]
FIRST, SECOND = [1, 10, 20, 21, 11, 22, 23], [2, 12, 24, 25, 13, 26, 4095]


def test_the_three_layouts():
    assert codes_to_tokens(CODES).tolist() == [FIRST, SECOND]
    assert codes_to_tokens(CODES, "separator").tolist() == [4097, *FIRST, 4097, *SECOND, 4097]
    orpheus = codes_to_tokens(CODES, "orpheus")
    assert orpheus.dtype == np.int32
    assert orpheus.tolist() == [
        128266 + 4096 * slot + code for frame in (FIRST, SECOND) for slot, code in enumerate(frame)
    ]


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from(
        [("frames", 3), ("frames", 4), ("separator", 3), ("separator", 4), ("orpheus", 3)]
    ),
    st.integers(0, 9),
)
def test_every_layout_converts_back(form, frames):
    layout, levels = form
    codes = [
        np.random.default_rng(n).integers(0, 4096, frames << n).tolist() for n in range(levels)
    ]
    back = tokens_to_codes(codes_to_tokens(codes, layout), layout, levels)
    assert [level.tolist() for level in back] == codes


def test_what_precedes_the_first_separator_is_skipped():
    levels = tokens_to_codes([9, 50000, 4097, *FIRST, 4097, *SECOND], "separator")
    assert [level.tolist() for level in levels] == CODES


@pytest.mark.parametrize(
    ("tokens", "layout", "message"),
    [
        ([4097, *FIRST, 4097, 1, 2], "separator", "frame 1 is partial: it has 2 of 7"),
        ([4097, *FIRST[:6], 4097, *SECOND, 4097], "separator", "frame 0 is partial"),
        (FIRST, "separator", "no separator"),
        ([128266] * 8, "orpheus", "last frame is partial"),
        ([128266] * 7, "orpheus", "no valid code in place 1"),
        ([[4096] * 7], "frames", "no valid code"),
        ([[0] * 15], "frames", r"need the shape \(frames, 7\)"),
    ],
)
def test_wrong_tokens_are_reported(tokens, layout, message):
    with pytest.raises(ValueError, match=message):
        tokens_to_codes(tokens, layout)
