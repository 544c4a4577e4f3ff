"""The dataset's README.md, which is also a Hugging Face dataset card."""

from pathlib import Path

from speechbuild.dataset import format, hub
from speechbuild.report.rendering import render


def render_card(folder: Path) -> str:
    """Return the Markdown of a dataset's card."""
    info = format.read_description(folder)
    split = "train" if "train" in info["splits"] else next(iter(info["splits"]))
    patterns = {}
    if all(shard["name"].endswith(".tar") for shard in info["shards"]):
        # `test-*` would also find the shards of `test-other`.
        patterns = {each: f"{format.SHARDS}/{each}-{'[0-9]' * 6}.tar" for each in info["splits"]}
    return render(
        "card.md",
        info=info,
        head=hub.front_matter(info["name"], patterns),
        split=split,
        pattern=patterns.get(split),
        forms=hub.read_stored_fields(folder, info),
    )
