"""A build on Luigi's own workers.

luigi --module speechbuild.tasks Build --recipe recipe.yaml --local-scheduler
"""

import logging
from collections.abc import Iterator

import luigi

from speechbuild.builder import Assessment, assess, complete_build
from speechbuild.dataset.format import DESCRIPTION
from speechbuild.errors import SpeechbuildError, describe
from speechbuild.execution.graph import RunTask, register_families
from speechbuild.execution.luigi_workers import LuigiExecutor, StagePending
from speechbuild.job.request import Request, load_request
from speechbuild.publish.output import refuse_foreign_output
from speechbuild.publish.summary import Summary
from speechbuild.redaction import inert
from speechbuild.sources.partitioning import is_partitioned

__all__ = ["Build"]

_logger = logging.getLogger("luigi-interface")


class Build(luigi.Task):
    """Builds a recipe. Complete while the dataset is up to date; its output is dataset.json."""

    recipe = luigi.PathParameter()
    output_dir = luigi.OptionalPathParameter(default=None)
    cache_dir = luigi.OptionalPathParameter(default=None)
    device = luigi.ChoiceParameter(choices=["auto", "cpu", "cuda"], default="auto")
    accept_changes = luigi.BoolParameter()
    renumber = luigi.BoolParameter()

    _assessment: Assessment | None = None

    def output(self) -> luigi.LocalTarget:
        return luigi.LocalTarget(self._request().recipe.output / DESCRIPTION)

    def complete(self) -> bool:
        try:
            return self._assess().summary is not None
        except SpeechbuildError as error:
            _plain_errors.expect(error)
            raise

    def run(self) -> Iterator[list[RunTask]]:
        # Luigi may run this again from the top after each stage, and in a fork.
        assessment = self._assessment or self._assess()
        while True:
            try:
                summary = complete_build(assessment, LuigiExecutor())
                break
            except StagePending as pending:
                stage = pending.tasks
            yield stage
        self._assessment = None
        _log_summary(summary)

    def on_failure(self, exception: BaseException) -> str:
        return describe(exception)

    def _request(self) -> Request:
        return load_request(
            self.recipe,
            output=self.output_dir or None,
            cache=self.cache_dir or None,
            device=self.device,
            accept_changes=self.accept_changes,
            renumber=self.renumber,
        )

    def _assess(self) -> Assessment:
        """Assess the build anew, since Luigi keeps a task for the life of its process.

        A run that has begun is kept if nothing has changed.
        """
        request = self._request()
        refuse_foreign_output(request.recipe.output)
        new, old = assess(request, LuigiExecutor()), self._assessment
        register_families(new.scan.job)
        if old is None or not is_partitioned(old.scan) or _work_of(old) != _work_of(new):
            self._assessment = new
            return new
        return old


def _work_of(assessment: Assessment) -> tuple[str, str] | None:
    """Return what stands for a build's work, or None if it has none."""
    scan, _, rows = assessment
    if rows is None:
        return None
    return scan.stat_digest, scan.identity_with(rows)


def _log_summary(summary: Summary) -> None:
    for warning in summary["warnings"]:
        _logger.warning("%s", inert(warning))
    counts = summary["kept"], summary["dropped"]
    _logger.info("Kept %d utterances and dropped %d, in %s", *counts, inert(summary["output"]))
    _logger.info(
        "%(added)d added, %(removed)d removed, %(changed)d changed, %(moved)d moved",
        summary["changes"],
    )


class _PlainErrors(logging.Filter):
    """Logs our errors without tracebacks. They hold the frames of any plugin that is at fault."""

    _expected: str | None = None

    def expect(self, error: SpeechbuildError) -> None:
        """Prepare for an error of `complete`, which Luigi logs as text after its first line."""
        self._expected = str(error)

    def filter(self, record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        if isinstance(error, SpeechbuildError):
            record.msg, record.args, record.exc_info = f"{record.getMessage()}\n{error}", (), None
        elif self._expected and self._expected in record.getMessage():
            headline = record.getMessage().partition("\n")[0]
            record.msg, record.args, self._expected = f"{headline}\n{self._expected}", (), None
        return True


def _set_defaults(section: str, **options: int) -> None:
    configuration = luigi.configuration.get_config()
    for option, value in options.items():
        if not configuration.has_option(section, option):
            configuration.set(section, option, str(value))


_plain_errors = _PlainErrors()
_logger.addFilter(_plain_errors)
# Left to itself, the luigi command exits 0 when a task fails, and lists only five kinds of task.
_set_defaults(
    "retcode", task_failed=1, missing_data=1, not_run=1, already_running=1, scheduling_error=2
)
_set_defaults("execution_summary", summary_length=0)
