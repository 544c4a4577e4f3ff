"""Decides whether the output already holds the dataset that a build would make."""

from speechbuild.dataset import format
from speechbuild.publish import build_record
from speechbuild.publish.comparison import Changes
from speechbuild.publish.findings import has_later_findings
from speechbuild.publish.summary import Summary, summarize_build
from speechbuild.shards.output_files import OutputChecksums
from speechbuild.sources.scan import Scan


def summary_if_current(scan: Scan, identity: str) -> Summary | None:
    """Return the summary of a build with nothing to do, or None if there is work."""
    output = scan.recipe.output
    record = build_record.load_build_record(scan, identity)
    if record is None or (output / format.JOURNAL).exists():
        return None
    if scan.recipe.renumber and not record.has_fresh_numbers:
        return None
    with OutputChecksums(output, scan.cache) as checksums:
        for name, sha256 in record.checksums.items():
            if checksums.sha256(name) == sha256:
                continue
            if name != format.VALIDATION or not _keeps_findings(scan, identity):
                return None
    if not scan.cache.read_only:
        build_record.mark_latest(scan, identity)
    return summarize_build(scan, record.steps, Changes(), written=0, warnings=[])


def _keeps_findings(scan: Scan, identity: str) -> bool:
    """Return whether findings of `validate` stay, as they do until the dataset changes."""
    latest = scan.history.latest()
    return bool(latest and latest.identity == identity and has_later_findings(scan.recipe.output))
