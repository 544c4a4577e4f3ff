"""The two searches for a best path. Each gets a small part of a recording."""

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Codes = NDArray[np.uint32]

_WILDCARD = ord("*")
# A right letter scores 1, and a wrong, lacking or extra one scores -1.
_WILDCARD_SCORE, _WILDCARD_LETTER_COST = 3.0, 0.1
_INSIDE_WORD_COST = 0.5
_BOTH, _TEXT, _HEARD, _JUMP = range(4)
_START = -1


@numba.njit(cache=True)
def match_letters(
    text: Codes, heard: Codes, text_edges: Floats, heard_edges: Floats
) -> NDArray[np.int64]:
    """Return the range of heard letters for each letter of a text, or -1 for one that is not read.

    The path may jump over any amount of text and speech, as it does at its start and its end. The
    `edges` have the cost of a jump's end before each letter, which is infinite inside a word.
    """
    rows, columns = len(text) + 1, len(heard) + 1
    moves = np.empty((rows, columns), np.uint8)
    # For a jump to each cell, the cell that it is best made from.
    origins = np.empty((rows, columns), np.int32)
    scores, above = np.full(columns, -np.inf), np.full(columns, -np.inf)
    exits, exit_cells = np.zeros(columns), np.full(columns, _START)
    best, last_cell = -np.inf, _START
    for row in range(rows):
        scores, above = above, scores
        is_wild = row > 0 and text[row - 1] == _WILDCARD
        began_word = row > 0 and text_edges[row - 1] < np.inf
        for column in range(columns):
            arrived, move = -np.inf, _TEXT
            if row > 0:
                arrived = above[column] - 1
                if began_word and heard_edges[column] == np.inf:
                    arrived -= _INSIDE_WORD_COST
            if row > 0 and column > 0:
                score = above[column - 1] + (1 if text[row - 1] == heard[column - 1] else -1)
                if is_wild:
                    score = above[column - 1] + _WILDCARD_SCORE
                if began_word and heard_edges[column - 1] == np.inf:
                    score -= _INSIDE_WORD_COST
                if score >= arrived:
                    arrived, move = score, _BOTH
                score = scores[column - 1] - (_WILDCARD_LETTER_COST if is_wild else 1)
                if score > arrived and moves[row, column - 1] != _JUMP:
                    arrived, move = score, _HEARD
            edge, cell = text_edges[row] + heard_edges[column], row * columns + column
            if column > 0 and exits[column - 1] > exits[column]:
                exits[column], exit_cells[column] = exits[column - 1], exit_cells[column - 1]
            origins[row, column] = exit_cells[column]
            if exits[column] - edge > arrived:
                arrived, move = exits[column] - edge, _JUMP
            else:
                if arrived - edge > exits[column]:
                    exits[column], exit_cells[column] = arrived - edge, cell
                if arrived - edge > best:
                    best, last_cell = arrived - edge, cell
            scores[column], moves[row, column] = arrived, move

    ranges = np.full((len(text), 2), -1)
    while last_cell != _START:
        row, column = divmod(last_cell, columns)
        move = moves[row, column]
        if move == _JUMP:
            last_cell = origins[row, column]
            continue
        if ranges[row - 1, 1] < 0:
            ranges[row - 1, 1] = column
        ranges[row - 1, 0] = column - (move != _TEXT)
        last_cell -= columns * (move != _HEARD) + (move != _TEXT)
    return ranges


@numba.njit(cache=True)
def cheapest_path(costs: Floats, repeats: NDArray[np.bool_]) -> float:
    """Return the cost of the best CTC path, given each frame's cost of each state.

    The states are a blank, a letter, a blank and so on. `repeats` marks the letters that are the
    same as the letter before, and so need the blank between them.
    """
    states = costs.shape[1]
    totals = np.full(states, np.inf)
    totals[0] = 0
    for frame in range(len(costs)):
        for state in range(states - 1, -1, -1):
            total = totals[state]
            if state > 0:
                total = min(total, totals[state - 1])
            if state > 1 and state % 2 == 1 and not repeats[state // 2]:
                total = min(total, totals[state - 2])
            totals[state] = total + costs[frame, state]
    return float(min(totals[-1], totals[max(0, states - 2)]))
