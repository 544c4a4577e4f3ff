"""Every path in a run's folder, which is all that the run's workers share beside the cache."""

from pathlib import Path


class RunPaths:
    """The files that last as long as the run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        #: Written last, so a folder that has it is whole.
        self.setup = folder / "setup"
        #: The drops that came before any step.
        self.rejected = folder / "rejected"
        #: The digests of every row that the sources list.
        self.listed = folder / "listed"
        #: The decisions that some clip should come to have applied.
        self.expected_decisions = folder / "expected-decisions"
        #: The statistics of the dataset that the recipe extends.
        self.inherited = folder / "inherited"
        #: The partitions that `copies` has a file for.
        self.partitions_with_copies = folder / "copies"
        self.statistics_folder = folder / "statistics"
        self.verdicts_folder = folder / "verdicts"
        self.pieces_folder = folder / "pieces"
        #: Describes the partitions after the last cut. Written once their files are there.
        self.partitions_of_pieces = self.pieces_folder / "partitions"
        self.warnings = folder / "warnings"

    def first_rows(self, partition: int) -> Path:
        """Return the file with a partition's rows before any step, and their source locations."""
        return self.folder / "rows" / str(partition)

    def stated_durations(self, partition: int) -> Path:
        """Return the file with the lengths that the sources state for a partition's rows."""
        return self.folder / "stated-durations" / str(partition)

    def manifest_of_pieces(self, partition: int) -> Path:
        """Return the file with a partition's rows once the pieces are partitioned again."""
        return self.pieces_folder / f"rows-{partition}"

    def locations_of_pieces(self, partition: int) -> Path:
        """Return the file with a partition's source locations, if pieces came to it."""
        return self.pieces_folder / f"locations-{partition}"

    def statistics(self, step_index: int) -> Path:
        """Return the file with the statistics that a step asks for, or those after the last."""
        return self.statistics_folder / str(step_index)

    def verdicts(self, step_index: int, partition: int) -> Path:
        """Return the file with a corpus step's verdicts on the rows of a partition."""
        return self.verdicts_folder / f"{step_index}-{partition}"

    def corpus_outcome(self, step_index: int) -> Path:
        """Return the file that a corpus step leaves once all its verdicts are written."""
        return self.verdicts_folder / str(step_index)

    def suspects(self, step_index: int, partition: int) -> Path:
        """Return the file with the ids that a worker had in hand when it died."""
        return self.folder / "suspects" / f"{step_index}-{partition}"

    def copies(self, partition: int) -> Path:
        """Return the file with a partition's copies of held-out audio."""
        return self.folder / f"copies-{partition}"

    def attempt(self, number: int) -> "AttemptPaths":
        return AttemptPaths(self.folder / f"attempt-{number}")


class AttemptPaths:
    """The files that point into packs, and so do not outlast an attempt."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        #: Exists once the attempt is invalid.
        self.invalid = folder.with_suffix(".invalid")
        self.layout = folder / "layout"
        #: Where each shard's rows lie in the partitions' tables.
        self.stretches = folder / "stretches"
        #: The dropped clips that the report plays.
        self.dropped_clips = folder / "dropped-clips"
        #: The files for the review page.
        self.review = folder / "review"
        #: The dataset as it will be published.
        self.staging = folder / "dataset"
        #: How the staged dataset compares with the one that it replaces.
        self.verdict = folder / "verdict"
        self.findings_folder = folder / "findings"

    def shards_done(self, first: int) -> Path:
        """Return the file that the task for the shards from `first` on leaves when it is done."""
        return self.folder / f"shards-{first}"

    def findings(self, check_index: int) -> Path:
        return self.findings_folder / str(check_index)
