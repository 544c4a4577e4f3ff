"""The report's section on scores: each one's distribution, its bounds, and its worst clips."""

import json
from pathlib import Path
from typing import Any

from speechbuild.cache import files
from speechbuild.dataset import format
from speechbuild.errors import CacheDamage
from speechbuild.report.charts import score_chart
from speechbuild.report.clips import Clip, DroppedClip
from speechbuild.report.media import Media

Key = tuple[str, str]


def worst_ids(info: dict[str, Any]) -> set[str]:
    """Return the ids of the worst clips that ship, whose rows the section needs."""
    worst = (clip for score in info.get("scores", {}).values() for clip in score["worst"])
    return {clip["id"] for clip in worst if not clip["dropped"]}


def score_cards(
    folder: Path, info: dict[str, Any], rows: list[dict[str, Any]], media: Media
) -> list[dict[str, Any]]:
    """Return what the template shows of each score. `rows` has the rows for `worst_ids`."""
    kept = {(row["source"], row["id"]): Clip(folder, info["fields"], row) for row in rows}
    dropped = _dropped_clips(folder)

    def with_sound(worst: dict[str, Any]) -> dict[str, Any]:
        clip = (dropped if worst["dropped"] else kept).get((worst["source"], worst["id"]))
        if clip is None:
            return worst | {"text": "", "sound": None}
        return worst | {"text": clip.text, "sound": media.sound(clip)}

    return [
        score
        | {"name": name, "chart": score_chart(name, score)}
        | {"worst": list(map(with_sound, score["worst"]))}
        for name, score in format.scores_in(info).items()
    ]


def _dropped_clips(folder: Path) -> dict[Key, DroppedClip]:
    """Return the dropped clips that the build has left. A copy of a dataset has none."""
    try:
        with files.open_cached(folder / format.DROPPED_CLIPS) as file:
            names = json.loads(files.read_section(file))
            return {
                (source, name): DroppedClip(text, files.read_section(file))
                for source, name, text in names
            }
    except CacheDamage:
        return {}
