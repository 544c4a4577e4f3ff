"""What a file's renames and merges of speakers come to, taken in their order."""

from collections.abc import Iterable, Mapping

from speechbuild.decisions.file import Decision


class SpeakerNames:
    """Follows each name through the decisions."""

    def __init__(self, lines: Mapping[int, Decision]) -> None:
        #: The last name of each speaker of the corpus that has got another.
        self.renames: dict[str, str] = {}
        #: By the line of a `set_speaker`: the last name of the speaker that it gives.
        self.given: dict[int, str] = {}
        #: By last name: the names that decide its split. A new name alone moves no speaker.
        self.origins: dict[str, list[str]] = {}
        #: The lines that rename a speaker whom no earlier line has brought in, with that speaker.
        self.expected: dict[int, str] = {}
        lines_by_name: dict[str, list[int]] = {}
        for number, decision in lines.items():
            old, new = decision.speaker or "", decision.to or ""
            if decision.action == "set_speaker":
                lines_by_name.setdefault(old, []).append(number)
            elif new and new != old:
                if old not in lines_by_name and old not in self.origins:
                    self.expected[number] = old
                self._rename(old, new, is_merge=decision.action == "merge_speaker")
                lines_by_name.setdefault(new, []).extend(lines_by_name.pop(old, ()))
        for name, numbers in lines_by_name.items():
            self.given |= dict.fromkeys(numbers, name)

    def _rename(self, old: str, new: str, *, is_merge: bool) -> None:
        self.renames = after_renames(self.renames, [(old, new)])
        others = self.origins.get(new, [new] if is_merge else [])
        self.origins[new] = others + self.origins.pop(old, [old])


def renames_in(decisions: Iterable[Decision]) -> list[tuple[str, str]]:
    """Return the old and the new name of each rename or merge."""
    return [(each.speaker, each.to) for each in decisions if each.speaker and each.to]


def after_renames(renames: Mapping[str, str], pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return each first name's last name, after more renames from an old name to a new one."""
    result = dict(renames)
    for old, new in pairs:
        result = {first: new if last == old else last for first, last in result.items()}
        result.setdefault(old, new)
    return result
