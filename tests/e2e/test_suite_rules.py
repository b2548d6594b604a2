"""Rules that the tests themselves must keep."""

import ast
from pathlib import Path

SUITE = Path(__file__).resolve().parent


def lines_that_sleep(source):
    return [node.lineno for node in ast.walk(ast.parse(source))
            if "sleep" in (getattr(node, "attr", None), getattr(node, "name", None))]


def test_only_the_waiting_helpers_sleep():
    """A guess at how long something takes fails on a busy machine, and wastes time on an idle one."""
    assert sorted(lines_that_sleep("import time\ntime.sleep(1)\nfrom time import sleep")) == [2, 3]
    paths = [*SUITE.glob("*.py"), *SUITE.glob("harness/*.py")]
    assert {path.name for path in paths if lines_that_sleep(path.read_text())} == {"waiting.py"}
