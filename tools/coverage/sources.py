"""What a service's file declares, and installing the package that its operations are read from."""
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INSTALLED = ROOT / "build" / "coverage"


@dataclass(frozen=True)
class Operation:
    name: str  # as the service writes it, such as "GET /v1/files/{id}"
    method: str
    url: str  # with a sample value for each parameter
    body: str | None = None
    headers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    preset: str
    title: str  # what the operations are read from, with its version
    policy: str  # whose default profile has all of the preset that can be switched on
    operations: Callable[[], Iterable[Operation]]


def npm_package(name: str, version: str) -> Path:
    """The folder of the package's own files. None of its scripts run, and no dependency is fetched."""
    folder = INSTALLED / f"{name.replace('/', '+')}@{version}"
    if not (folder / "package").exists():
        folder.mkdir(parents=True, exist_ok=True)
        archive = subprocess.run(["npm", "pack", "--ignore-scripts", "--silent", f"{name}@{version}"],
                                 cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
        (folder / "partial").mkdir(exist_ok=True)
        subprocess.run(["tar", "-xf", archive, "--strip-components=1", "-Cpartial"], cwd=folder, check=True)
        (folder / "partial").rename(folder / "package")
    return folder / "package"
