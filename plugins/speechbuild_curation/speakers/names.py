"""Names for found voices: from their own clips at first, and then from the last build."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from xxhash import xxh3_64_hexdigest

_FOUND_NAME = re.compile(r"voice-[0-9a-f]{8}")


def new_name(clips: Iterable[str], taken: Collection[str]) -> str:
    """Return a free name for the voice of these clips.

    It comes from the lowest of their hashes, which a few more clips seldom change.
    """
    digest = min(xxh3_64_hexdigest(clip.encode()) for clip in clips)
    # The first digits of a minimum are mostly zeros.
    while f"voice-{digest[-8:]}" in taken:
        digest = xxh3_64_hexdigest(digest.encode())
    return f"voice-{digest[-8:]}"


def inherited_names(
    voices: Mapping[str, Sequence[int]], old: Sequence[Any], taken: Collection[str]
) -> dict[str, str]:
    """Return an old name for each voice that has one, given each voice's rows.

    A name goes to the voice with most of its clips, and a voice takes only one.
    """
    shared = Counter(
        (old[row], voice)
        for voice, rows in voices.items()
        for row in rows
        if isinstance(old[row], str)
    )
    names: dict[str, str] = {}
    used = set(taken)
    for name, voice in sorted(shared, key=lambda pair: (-shared[pair], pair)):
        # Any other name was a label, and goes when the corpus no longer has it.
        if _FOUND_NAME.fullmatch(name) and name not in used and voice not in names:
            names[voice] = name
            used.add(name)
    return names
