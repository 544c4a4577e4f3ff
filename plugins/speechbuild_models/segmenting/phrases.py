"""Groups placed words into phrases, the smallest parts that a recording may be cut into."""

from collections.abc import Iterable, Iterator

from speechbuild_models.segmenting.book import Book, Boundary
from speechbuild_models.segmenting.heard import PAUSE, Heard
from speechbuild_models.segmenting.placing import Placed

# A pause of so many frames ends a phrase even where the text has no punctuation, unless words
# are skipped there.
_LONG_PAUSE = 30


def blocks_of(words: Iterable[Placed], book: Book, heard: Heard, is_span: bool) -> list[Placed]:
    """Return the fewest words together that are whole heard words, and at least one of those.

    Speech that is not in the text joins the word that it touches without a pause, where it then
    counts as a difference. The speech around a span's text belongs to other rows.
    """
    blocks: list[Placed] = []
    for word in words:
        if blocks and _belong_together(blocks[-1], word, book, heard):
            blocks[-1] = blocks[-1]._replace(stop=word.stop, high=word.high)
        else:
            blocks.append(word)
    blocks = [block for block in blocks if block.low < block.high]
    for at, (first, stop, low, high) in enumerate(blocks):
        floor = blocks[at - 1].high if at else 0
        ceiling = blocks[at + 1].low if at + 1 < len(blocks) else len(heard.letters)
        while low > floor and not _is_pause(heard, low) and not (is_span and first == 0):
            low -= 1
        while high < ceiling and not _is_pause(heard, high) and not (is_span and stop == len(book)):
            high += 1
        blocks[at] = Placed(first, stop, low, high)
    return blocks


def phrases_of(blocks: list[Placed], book: Book, heard: Heard) -> Iterator[list[Placed]]:
    """Yield the runs of blocks between breaks. A run with an end that is no break is left out."""

    def is_break(word: int, letter: int, at: int) -> bool:
        """`at` is the number of the block after the place."""
        if word in (0, len(book)):
            return True
        if book.boundaries[word] > Boundary.NONE:
            return bool(heard.gaps[letter] >= PAUSE)
        text_goes_on = 0 < at < len(blocks) and blocks[at - 1].stop == blocks[at].first
        return text_goes_on and bool(heard.gaps[letter] >= _LONG_PAUSE)

    start = 0
    for stop, block in enumerate(blocks, 1):
        ends_well = is_break(block.stop, block.high, stop)
        if not ends_well and stop < len(blocks) and adjoin(block, blocks[stop]):
            continue
        if ends_well and is_break(blocks[start].first, blocks[start].low, start):
            yield blocks[start:stop]
        start = stop


def adjoin(left: Placed, right: Placed) -> bool:
    """Tell whether neither text nor speech lies between two blocks."""
    return left.stop == right.first and left.high == right.low


def joined(blocks: list[Placed]) -> Placed:
    """Return the one block that covers a run of blocks."""
    return Placed(blocks[0].first, blocks[-1].stop, blocks[0].low, blocks[-1].high)


def _is_pause(heard: Heard, letter: int) -> bool:
    return bool(heard.gaps[letter] >= PAUSE and heard.begins_word[letter])


def _belong_together(block: Placed, word: Placed, book: Book, heard: Heard) -> bool:
    if not adjoin(block, word):
        return False
    if block.low == block.high or not heard.begins_word[word.low]:
        return True
    # A word that was not heard goes to the side that the text binds it to.
    return word.low == word.high and book.boundaries[word.first] <= book.boundaries[word.stop]
