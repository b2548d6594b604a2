"""Rules that the tests themselves must keep."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import hygiene

SUITE = Path(__file__).resolve().parent


def lines_that_sleep(source):
    return [node.lineno for node in ast.walk(ast.parse(source))
            if "sleep" in (getattr(node, "attr", None), getattr(node, "name", None))]


def test_only_the_waiting_helpers_sleep():
    """A guess at how long something takes fails on a busy machine, and wastes time on an idle one."""
    assert sorted(lines_that_sleep("import time\ntime.sleep(1)\nfrom time import sleep")) == [2, 3]
    paths = [*SUITE.glob("*.py"), *SUITE.glob("harness/*.py")]
    assert {path.name for path in paths if lines_that_sleep(path.read_text())} == {"waiting.py"}


def run_python(*arguments, is_ci):
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(SUITE), **({"CI": "true"} if is_ci else {})}
    return subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True)


@pytest.mark.parametrize("is_ci, outcome", [(True, "1 failed, 1 skipped, 2 errors"), (False, "4 skipped")])
def test_under_ci_an_unlisted_skip_fails_pytest(tmp_path, is_ci, outcome):
    (tmp_path / "test_module.py").write_text("import pytest\npytest.importorskip('no_such_module')")
    (tmp_path / "test_each.py").write_text("\n".join([
        "import pytest",
        "def test_listed(): pytest.skip('runs real agents')",
        "def test_unlisted(): pytest.skip('no tool')",
        "@pytest.mark.skipif(True, reason='no tool')",
        "def test_marked(): pass"]))
    done = run_python("-m", "pytest", "-p", "conftest", "--continue-on-collection-errors", tmp_path,
                      is_ci=is_ci)
    assert outcome in done.stdout and done.returncode == is_ci


@pytest.mark.parametrize("name, is_ci, status", [
    ("needs_a_tool", True, 1), ("needs_a_tool", False, 0),
    ("every_published_case_gives_its_signature", True, 0)])
def test_under_ci_an_unlisted_skip_fails_ctest(tmp_path, name, is_ci, status):
    log = tmp_path / "LastTest.log"
    log.write_text(f"[ RUN      ] {name}\n[  SKIPPED ] {name}\n[  SKIPPED ] 1 test(s), listed below:\n")
    done = run_python("-I", SUITE / "harness/skips.py", log, is_ci=is_ci)
    assert (done.returncode, name in done.stderr) == (status, status == 1)


def test_a_broken_invariant_fails_the_test_whose_program_reported_it(gate):
    gate.outputs.append("proxy/net/workers.c:1: broken invariant: !has_suspended\n")
    with pytest.raises(AssertionError, match="broken invariant"):
        hygiene.finish(gate)
    gate.outputs.pop()
