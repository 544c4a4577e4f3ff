"""Tells the words that Whisper repeats from those that a speaker repeats.

The texts are alike. But a copy that nobody said has next to no time in the clip.
"""

from collections.abc import Iterator, Sequence

from speechbuild_models.whisper.words import Word, word_spans

# Nobody speaks faster than either of these.
_SECONDS_PER_WORD, _SECONDS_PER_LETTER = 0.07, 0.02
# One word without time may be an error of alignment.
_FEWEST_WORDS = 2


def may_loop(text: str) -> bool:
    """Tell whether a text repeats so much that its words should be timed."""
    words = [_letters(text[first:last]) for first, last in word_spans(text)]
    return any(sum(map(len, copies[1:])) >= _FEWEST_WORDS for copies in _repeats(words))


def find_loop(words: Sequence[Word]) -> str | None:
    """Return a phrase that is written more often than there was time to say it, if there is one."""
    letters = [_letters(word.text) for word in words]

    def is_too_fast(copy: range) -> bool:
        count = sum(len(letters[at]) for at in copy)
        needed = max(len(copy) * _SECONDS_PER_WORD, count * _SECONDS_PER_LETTER)
        return words[copy[-1]].end - words[copy[0]].start < needed

    for copies in _repeats(letters):
        unsaid = list(filter(is_too_fast, copies))[: len(copies) - 1]
        if sum(map(len, unsaid)) >= _FEWEST_WORDS:
            return " ".join(words[at].text for at in copies[0])
    return None


def _repeats(words: list[str]) -> Iterator[list[range]]:
    """Yield the places of the copies of each phrase that directly follows itself."""
    for length in range(1, len(words) // 2 + 1):
        start = 0
        while start + 2 * length <= len(words):
            end = start + length
            while words[end : end + length] == words[start : start + length]:
                end += length
            if end == start + length:
                start += 1
                continue
            yield [range(at, at + length) for at in range(start, end, length)]
            start = end


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, word.casefold()))
