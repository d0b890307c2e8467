"""With DROVER_NO_SKIPS set, a test that skips fails the run."""

import os


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("DROVER_NO_SKIPS"):
        session.exitstatus = 1
