"""Slow variants are marked `full`, and run only with DROVER_FULL set. With DROVER_NO_SKIPS set, a
test that skips fails the run."""

import os


def pytest_configure(config):
    config.addinivalue_line("markers", "full: only tests/run.sh --full runs it")


def pytest_collection_modifyitems(config, items):
    if not os.environ.get("DROVER_FULL"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("DROVER_NO_SKIPS"):
        session.exitstatus = 1
