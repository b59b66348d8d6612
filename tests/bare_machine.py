"""A pytest plugin for a machine that lacks some libraries. `make gpu-check` loads it with `-p tests.bare_machine`.

A test or a file of tests that needs a missing library is skipped, and the run ends with a list of all that was skipped.
Without this plugin, as in `make test`, a missing library is an error.
"""

from collections import Counter, defaultdict

import pytest


def what_is_missing(error):
    """The library whose absence caused an error, or None if the error has another cause."""
    while error is not None:
        if isinstance(error, ImportError) and error.name:
            if error.name.startswith("langsplat_st.raster._cpu"):
                return "the compiled CPU kernels"
            library = error.name.partition(".")[0]
            return None if library in ("langsplat_st", "tests", "benchmarks") else library
        error = error.__cause__
    return None


def _skip_if_missing(report, call):
    if report.failed and call and call.excinfo and (missing := what_is_missing(call.excinfo.value)):
        report.outcome, report.longrepr = "skipped", (report.fspath, 0, f"needs {missing}")
    return report


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    report = (yield).get_result()
    _skip_if_missing(report, getattr(report, "call", None))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    _skip_if_missing((yield).get_result(), call)


def pytest_terminal_summary(terminalreporter):
    by_reason = defaultdict(Counter)
    for report in terminalreporter.stats.get("skipped", []):
        file, _, test = report.nodeid.partition("::")
        name = f"{file}::{test.partition('[')[0]}" if test else f"all of {file}"
        by_reason[report.longrepr[2].removeprefix("Skipped: ")][name] += 1
    terminalreporter.section("left out")
    for reason, names in by_reason.items():
        terminalreporter.line(f"{reason}:")
        for name, cases in names.items():
            terminalreporter.line(f"    {name}" + (f" ({cases} cases)" if cases > 1 else ""))
    if not by_reason:
        terminalreporter.line("Nothing.")
