"""Local files at `slow://` URLs, where each read is noted and can be made to wait."""

import time
from typing import Any, ClassVar

import fsspec


class SlowFiles(fsspec.AbstractFileSystem):  # type: ignore[misc]
    protocol = "slow"
    seconds: ClassVar[float] = 0
    #: The path, the offset and the size of each read in this process.
    reads: ClassVar[list[tuple[str, int, int]]] = []

    def cat_file(self, path: str, start: int = 0, end: int | None = None, **_: Any) -> bytes:
        time.sleep(self.seconds)
        with open(path, "rb") as file:
            file.seek(start)
            content = file.read(None if end is None else end - start)
        self.reads.append((path, start, len(content)))
        return content


fsspec.register_implementation("slow", SlowFiles, clobber=True)
