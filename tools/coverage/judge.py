"""Sorts a source's operations into those allowed, those left out on purpose, and faults."""
import configparser
import json
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from sources import Operation, Source

# Any other refusal, such as ambiguous_path, means that keygate misread the request.
ON_PURPOSE = ("no_rule", "denied")


@dataclass
class Tally:
    source: Source
    allowed: dict[str, str] = field(default_factory=dict)  # the effect of each operation
    left_out: dict[str, str] = field(default_factory=dict)  # the reason for each operation
    faults: list[str] = field(default_factory=list)


def read_reasons(path: Path) -> dict[str, str]:
    """The reason for each pattern of names. A section's heading is a reason, and its lines are patterns."""
    sections = configparser.ConfigParser(allow_no_value=True, delimiters=("\0",), interpolation=None)
    sections.optionxform = str  # type: ignore[assignment]
    sections.read_string(path.read_text(), str(path))
    return {pattern: reason for reason in sections.sections() for pattern in sections[reason]}


def explain(program: str, policy: str, operation: Operation) -> dict[str, Any]:
    command = [program, "explain", "--json", "--config", policy, operation.method, operation.url]
    for header in operation.headers:
        command += ["--header", header]
    with tempfile.NamedTemporaryFile("w") as body:
        if operation.body is not None:
            body.write(operation.body)
            body.flush()
            command += ["--body", body.name]
        ran = subprocess.run(command, capture_output=True, text=True)
    if ran.returncode > 1 or not ran.stdout:
        raise SystemExit(f"{operation.name}: {ran.stderr}")
    answer: dict[str, Any] = json.loads(ran.stdout)
    return answer


def judge(program: str, source: Source, reasons_path: Path) -> Tally:
    operations = list({operation.name: operation for operation in source.operations()}.values())
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as policy, ThreadPoolExecutor() as pool:
        policy.write(source.policy)
        policy.flush()
        answers = list(pool.map(lambda operation: explain(program, policy.name, operation), operations))

    reasons = read_reasons(reasons_path)
    tally = Tally(source, faults=[] if operations else ["no operation was found"])
    for operation, answer in zip(operations, answers):
        reason = next((text for names, text in reasons.items() if fnmatchcase(operation.name, names)), None)
        if answer["decision"] == "allow" and answer.get("effect"):
            tally.allowed[operation.name] = answer["effect"]
        elif reason and answer.get("code") in ON_PURPOSE:
            tally.left_out[operation.name] = reason
        else:
            tally.faults.append(f"{operation.name}: {answer.get('code') or 'no effect'}")
    return tally
