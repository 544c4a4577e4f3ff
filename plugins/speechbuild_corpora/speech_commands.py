import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from speechbuild import BadRow, Origin, RecipeError, Recording, Utterance
from speechbuild_corpora.reading.files import is_audio
from speechbuild_corpora.reading.finding import SearchingSource
from speechbuild_corpora.reading.mentions import mentioned_audio
from speechbuild_corpora.reading.parts import SourceSettings, as_sources, names_a_split

_LISTS = {"validation": "validation_list.txt", "test": "testing_list.txt"}
_NOISE = "_background_noise_"
_SPEAKER = re.compile(r"([^_]+)_nohash_")


class SpeechCommands(SearchingSource):
    """Google's Speech Commands: a folder for each word, and the lists of its held-out clips."""

    name = "speech_commands"

    #: The folder that has the words' folders.
    path: Path
    #: The clips of validation_list.txt or testing_list.txt, the other words, or the long noises.
    subset: Literal["train", "validation", "test", "background_noise"] = "train"

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise folders of SPEAKER_nohash_N.wav, with a source for each list that has clips."""
        if path.name in _LISTS.values():
            path = path.parent
        words = [each.name for each in path.glob("[!.]*/") if any(each.glob("*_nohash_*.wav"))]
        lists = {subset: path / name for subset, name in _LISTS.items()}
        # Without the lists, such clips may have been sorted by something other than their words.
        are_words = len(words) > 1 and not any(map(names_a_split, words))
        if not (are_words or (words and any(file.exists() for file in lists.values()))):
            return []
        subsets = [each for each, file in lists.items() if file.exists() and mentioned_audio(file)]
        return as_sources({each: {"path": path, "subset": each} for each in ("train", *subsets)})

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield the clips of the subset. `train` also accounts for the noises, as dropped."""
        root = os.path.abspath(self.path)
        if self.subset in _LISTS:
            for name, origin in self._listed(self.subset).items():
                yield _utterance(root, name, origin)
            return
        present = [each for each, name in _LISTS.items() if (self.path / name).exists()]
        held_out = {name for subset in present for name in self._listed(subset)}
        for folder, names in self._finder.walk(root):
            word = os.path.relpath(folder, root)
            for name in (f"{word}/{each}" for each in names if is_audio(each)):
                row = _utterance(root, name, Origin(f"{root}/{name}"))
                if self.subset == "background_noise":
                    if word == _NOISE:
                        yield row
                elif word == _NOISE:
                    detail = "it is noise to mix in, which `subset: background_noise` reads"
                    yield BadRow(row.origin, detail, row.id, reason="background_noise")
                elif name not in held_out:
                    yield row

    def _listed(self, subset: str) -> dict[str, Origin]:
        """Return each WORD/FILE that a list names."""
        clips = {}
        for path, origin in mentioned_audio(self.path / _LISTS[subset]).items():
            if "/" not in path:
                # Many words have a file of this name, so the held-out clip could end up in train.
                raise RecipeError(f"{origin.file}:{origin.line}: {path!r} lacks its word's folder")
            clips["/".join(path.split("/")[-2:])] = origin
        return clips


def _utterance(root: str, name: str, origin: Origin) -> Utterance:
    word, _, file = name.rpartition("/")
    fields = {"label": word}
    speaker = _SPEAKER.search(file)
    if speaker:
        fields["speaker"] = speaker[1]
    return Utterance(os.path.splitext(name)[0], Recording(f"{root}/{name}"), fields, origin)
