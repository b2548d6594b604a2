"""Claims what a run needs from this machine, and describes the machine for the report."""

import os
import platform
import re
import resource
import shutil
from pathlib import Path

from errors import BenchmarkError
from processes import ENVIRONMENT


def find_program(name: str) -> Path:
    found = shutil.which(name, path=ENVIRONMENT["PATH"])
    if not found:
        raise BenchmarkError(f"{name} is not installed: run tools/install-packages bench")
    return Path(found)


def claim_cores() -> tuple[int, int]:
    """Returns a core for the load and one for the proxy. This process and its children move to the first."""
    cores = sorted(os.sched_getaffinity(0))
    load_core = cores[0]
    # Two threads of one core would slow each other down.
    apart = [core for core in cores if _siblings(core) != _siblings(load_core)] or cores[1:]
    if not apart:
        raise BenchmarkError("two cores are needed: one for the proxy and one for the load")
    os.sched_setaffinity(0, {load_core})
    return load_core, apart[0]


def claim_descriptors(needed: int) -> None:
    _, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit < needed:
        raise BenchmarkError(f"{needed} open files are needed, {limit} allowed: lower --max-connections")
    resource.setrlimit(resource.RLIMIT_NOFILE, (needed, limit))


def describe() -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    processor = model[1] if model else platform.machine()
    return f"{processor}, {os.cpu_count()} CPUs, {memory:.0f} GiB; {system}, Linux {platform.release()}"


def _siblings(core: int) -> str:
    return Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list").read_text()
