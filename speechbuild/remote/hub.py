"""The file system for hf:// URLs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from huggingface_hub import HfFileSystem, get_hf_file_metadata
from huggingface_hub.errors import HfHubHTTPError


class UncachedHubFileSystem(HfFileSystem):
    """Asks the Hub each time. HfFileSystem keeps listings whatever `use_listings_cache` says."""

    def ls(self, path: str, *_: Any, **__: Any) -> Any:
        """List a folder as it is now, in detail. Each file has the ETag that `info` gives."""
        with self._forgetting_misses():
            entries: Any = super().ls(path, detail=True, refresh=True)
        for entry in entries:
            if entry.get("lfs"):
                entry["ETag"] = entry["lfs"].sha256
            else:
                entry["ETag"] = entry.get("blob_id")
        return entries

    def info(self, path: str, *_: Any, **__: Any) -> dict[str, Any]:
        """Describe a file as it is now. The Hub limits HEAD requests far less than its API."""
        with self._forgetting_misses():
            if self._strip_protocol(path).startswith("buckets/"):
                return super().info(path, refresh=True)
            try:
                found = get_hf_file_metadata(self.url(path), token=self.token)
            except HfHubHTTPError as error:
                if error.response.status_code == 404:
                    raise FileNotFoundError(path) from None
                raise
        return {"name": path, "type": "file", "size": found.size, "ETag": found.etag}

    def isdir(self, path: str) -> bool:
        """Return False. Each download asks this twice, and only files are downloaded."""
        return False

    def cat_file(self, path: str, start: int | None = None, end: int | None = None) -> Any:
        """Read a file, or a range of it. A range takes one request, and none for the size."""
        if start is None or end is None:
            return super().cat_file(path, start, end)
        with self.open(path, "rb", size=end, cache_type="none") as file:
            file.seek(start)
            return file.read(end - start)

    @contextmanager
    def _forgetting_misses(self) -> Iterator[None]:
        """HfFileSystem also remembers that a repository or a branch does not exist."""
        try:
            yield
        except FileNotFoundError:
            self.invalidate_cache()
            raise
