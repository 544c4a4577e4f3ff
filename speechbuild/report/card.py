"""The dataset's README.md, which is also a Hugging Face dataset card."""

from pathlib import Path

from speechbuild.dataset import format, hub
from speechbuild.dataset.shard_files import BY_FIELD, JSON_PART
from speechbuild.report.rendering import render


def render_card(folder: Path) -> str:
    """Return the Markdown of a dataset's card."""
    info = format.read_description(folder)
    split = "train" if "train" in info["splits"] else next(iter(info["splits"]))
    by_field, patterns = info.get("layout") == BY_FIELD, {}
    if all(shard["name"].endswith(".tar") for shard in info["shards"]):
        # `test-*` would also find the shards of `test-other`.
        ending = "[0-9]" * 6 + (f".{JSON_PART}.tar" if by_field else ".tar")
        patterns = {each: f"{format.SHARDS}/{each}-{ending}" for each in info["splits"]}
    return render(
        "card.md",
        info=info,
        # The Hub cannot join tars.
        head=hub.front_matter(info["name"], {} if by_field else patterns),
        by_field=by_field,
        split=split,
        pattern=patterns.get(split),
        forms=hub.read_stored_fields(folder, info),
    )
