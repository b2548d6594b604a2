"""Turns samples into the Markdown report, and into JSON."""

import json
import statistics
from dataclasses import asdict, dataclass

from measure import Samples
from peers import Peer
from workloads import REPLY_EVENTS, Figure, Workload


@dataclass(frozen=True)
class Row:
    label: str
    figure: Figure
    workload: Workload
    rounds: dict[Peer, list[float]]  # Lacks a peer that cannot carry the workload.
    allowances: list[float]  # For each round, what is added to the baseline.

    def median(self, peer: Peer) -> float:
        return statistics.median(self.rounds[peer])

    def cell(self, peer: Peer) -> str:
        return _amount(self.median(peer), self.figure.unit) if peer in self.rounds else "–"

    def has_ratio(self) -> bool:
        return all(peer in self.rounds for peer in self.workload.compared)

    def ratios(self) -> list[float]:
        judged, baseline = self.workload.compared
        rounds = zip(self.rounds[judged], self.rounds[baseline], self.allowances)
        return [ours / (floor + allowance) for ours, floor, allowance in rounds]

    def ratio(self) -> float:
        return statistics.median(self.ratios())


@dataclass(frozen=True)
class Report:
    machine: str
    versions: dict[str, str]
    peers: list[Peer]
    rounds: int
    seconds: float
    samples: dict[Workload, Samples]

    def as_markdown(self) -> str:
        rows = self._rows()
        compared = [row for row in rows if not row.workload.variants]
        grown = [row for row in rows if row.workload.variants]
        tables = [*_table(compared, self.peers), ""] if compared else []
        tables += [*_growth_table(grown), ""] if grown else []
        verdicts = [_verdict(row, row.figure.target) for row in rows if row.has_ratio() and row.figure.target]
        return "\n".join([*tables, *verdicts, *self._method()])

    def as_json(self) -> str:
        figures = [
            {
                "label": row.label,
                "unit": row.figure.unit,
                "target": row.figure.target,
                "medians": {peer.name: row.median(peer) for peer in row.rounds},
            }
            for row in self._rows()
        ]
        samples = {
            workload.name: {peer.name: [asdict(sample) for sample in taken[peer]] for peer in taken}
            for workload, taken in self.samples.items()
        }
        setting = {"machine": self.machine, "versions": self.versions}
        return json.dumps({**setting, "figures": figures, "samples": samples}, indent=2, ensure_ascii=False)

    def _rows(self) -> list[Row]:
        return [
            Row(
                figure.label.format(**vars(workload.traffic)),
                figure,
                workload,
                {peer: [figure.read(sample) for sample in taken[peer]] for peer in taken},
                [figure.allowance(sample) for sample in taken.get(workload.compared[1], [])],
            )
            for workload, taken in self.samples.items()
            for figure in workload.figures
        ]

    def _method(self) -> list[str]:
        return [
            f"- Machine: {self.machine}.",
            f"- Versions: {', '.join(f'{name} {version}' for name, version in self.versions.items())}.",
            f"- Method: medians of interleaved rounds ({self.rounds} × {self.seconds:g} s); memory from one."
            " A ratio is the median of each round's. The two that are compared run at the same time, except"
            " on one connection. Proxies have one worker and one core; nginx and the load share another.",
            "- Traffic: HTTP/1.1 on both sides of the proxy, or HTTP/2 on both where a row says so."
            " Response bodies are random bytes, unless a row names them.",
            "- Model calls and scrubbed downloads run under the starter policy. A call's reply has"
            f" {REPLY_EVENTS} events, each sent once the last has arrived, so no proxy can merge them.",
            *(f"- {peer.name} {peer.description}." for peer in self.peers),
        ]


def _table(rows: list[Row], peers: list[Peer]) -> list[str]:
    lines = [["The proxy's own cost", *(peer.name for peer in peers)]]
    lines += [[row.label, *map(row.cell, peers)] for row in rows]
    if all(row.has_ratio() for row in rows):
        heading = " ÷ ".join(peer.name for peer in rows[0].workload.compared)
        for line, cell in zip(lines, [heading, *(f"{row.ratio():.2f}" for row in rows)]):
            line.append(cell)
    return align(lines)


def _growth_table(rows: list[Row]) -> list[str]:
    lines = [["CPU per 1 KiB request, or memory, with more", "From", "To", "Before", "After", "Ratio"]]
    for row in rows:
        larger, smaller = row.workload.compared
        costs = [row.cell(smaller), row.cell(larger), f"{row.ratio():.2f}"]
        lines.append([row.label, smaller.name, larger.name, *costs])
    return align(lines)


def align(lines: list[list[str]]) -> list[str]:
    """A Markdown table that also reads well in a terminal: labels to the left, numbers to the right."""
    first, *others = (max(map(len, column)) for column in zip(*lines))
    padded = [[label.ljust(first), *map(str.rjust, cells, others)] for label, *cells in lines]
    padded.insert(1, ["-" * first, *(":".rjust(width, "-") for width in others)])
    return [f"| {' | '.join(cells)} |" for cells in padded]


def _amount(value: float, unit: str) -> str:
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2
    return f"{value:,.{decimals}f} {unit}"


def _verdict(row: Row, target: float) -> str:
    ratios = row.ratios()
    spread = f" (single rounds: {min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    verdict = "met" if row.ratio() <= target else "MISSED"
    return f"- Target of {target:g} {verdict}. {row.label}: {row.ratio():.2f}{spread}."
