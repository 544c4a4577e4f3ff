"""A pytest plugin that runs the `gpu` tests, and skips those that lack a library or a model."""

from collections.abc import Generator
from typing import Any

import pytest

_OWN_PACKAGES = ("speechbuild", "tests", "benchmarks")
# What the hub's library raises for a model that is not in its cache, when it may not download.
_OFFLINE_ERRORS = ("LocalEntryNotFoundError", "OfflineModeIsEnabled")


def name_what_is_missing(error: BaseException | None) -> str | None:
    """Return a reason to skip, if an error came of a library or a model that is not here."""
    while error:
        kind = type(error).__name__
        if isinstance(error, ModuleNotFoundError) and error.name:
            if error.name.startswith(_OWN_PACKAGES):
                return None
            return f"not installed: {error.name}"
        if kind in ("MissingExtra", "PackageNotFoundError"):
            return str(error)
        if kind in _OFFLINE_ERRORS:
            return "its model is not in the Hugging Face cache"
        error = error.__cause__ or error.__context__
    return None


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--gpu-tests-on", choices=("cuda", "cpu"), default="cuda")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Keep the `gpu` tests. For the CPU, keep the same tests with "cpu" as their device."""
    chosen = [item for item in items if item.get_closest_marker("gpu")]
    if config.getoption("gpu_tests_on") == "cpu":
        twins = {item.nodeid.replace("cuda", "cpu") for item in chosen}
        chosen = [item for item in items if item.nodeid in twins]
    items[:] = chosen


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Any, Any]:
    report = yield
    if report.failed:
        _skip_if_missing(report, report.call, str(collector.path))
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Any, Any]:
    report = yield
    if report.failed:
        _skip_if_missing(report, call, str(item.path))
    return report


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    """Say at once why a test did not pass, since time may run out before pytest's summary."""
    if report.longrepr:
        print(f"\n{report.longreprtext}")


def _skip_if_missing(report: Any, call: pytest.CallInfo[Any], path: str) -> None:
    reason = name_what_is_missing(call.excinfo.value if call.excinfo else None)
    if reason:
        report.outcome, report.longrepr = "skipped", (path, 0, f"Skipped: {reason}")
