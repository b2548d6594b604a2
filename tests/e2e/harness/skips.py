"""Under CI, a skip that tests/skips.ini does not list is a failure.

conftest.py applies that to pytest. Run as a program, this applies it to ctest's log: skips.py LastTest.log
"""

import configparser
import os
import re
import sys
from pathlib import Path

LIST = Path(__file__).resolve().parents[2] / "skips.ini"
UNIT_SKIP = re.compile(r"^\[  SKIPPED \] (\w+)$", re.M)


def complaint(skip):
    """Why a skip with this message, or of this unit test, is a failure. None if it is not."""
    listed = configparser.ConfigParser()
    listed.read(LIST)
    is_listed = any(name in skip and listed[name].get("reason") for name in listed.sections())
    if is_listed or os.environ.get("CI") != "true":
        return None
    return f"under CI, only what tests/skips.ini lists may be skipped, and not this: {skip}"


def fail_if_unlisted(report):
    """Turns pytest's report of such a skip into that of a failure."""
    if report.skipped and (text := complaint(str(report.longrepr[2]))):
        report.outcome, report.longrepr = "failed", text


if __name__ == "__main__":
    skips = sorted(set(UNIT_SKIP.findall(Path(sys.argv[1]).read_text(errors="replace"))))
    sys.exit("\n".join(filter(None, map(complaint, skips))) or 0)
