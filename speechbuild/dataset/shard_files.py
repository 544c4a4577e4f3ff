"""The files of a shard, in either layout.

By default a shard is one file. With `layout: by_field` it has a file for each *part* of a sample:
`json` for the JSON and the text, and one for each other member. The shard's name is then a pattern,
such as `train-000000.*.tar`, whose star stands for the part.
"""

from typing import Any

BY_FIELD = "by_field"
#: The part that holds a sample's JSON and its text.
JSON_PART = "json"
#: The one part of a shard that has every member in one file.
WHOLE = ""


def shard_name(split: str, number: int, extension: str, *, by_field: bool) -> str:
    """Return the name that the index and dataset.json have for a shard."""
    if by_field:
        return f"{split}-{number:06d}.*.{extension}"
    return f"{split}-{number:06d}.{extension}"


def file_of(shard: str, member: str) -> str:
    """Return the name of the shard's file that holds a member, or a part."""
    return shard.replace("*", JSON_PART if member == "txt" else member)


def files_of(shard: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the `name`, `bytes` and `sha256` of each file of a shard that dataset.json lists."""
    return list(shard.get("files", [shard]))


def placeholder_for(part: str) -> str:
    """Return the name of the empty member that keeps a sample's place in a part that it lacks."""
    return f"{part.partition('.')[0]}.absent"
