"""The manual's page on what each preset covers."""
from collections import Counter

from judge import Tally

OPENING = """<!-- Do not edit. Made by: tools/coverage/compare --write -->

# What the presets cover

Each operation in a service's own SDK or specification was put to `keygate explain` with sample values,
with every group of the preset switched on, and without `server_tools`. It is either allowed with an
effect, or left out for a reason given below. To allow one of those, [write a rule](guide/03-rules.md).
The services themselves were not called, and a [preset](presets.md) that is not listed was not compared.

| Preset | Compared with | Operations | Allowed | Left out |
|---|---|--:|--:|--:|"""


def page(tallies: list[Tally]) -> str:
    lines = [OPENING]
    reasons: dict[str, Counter[str]] = {}
    for tally in tallies:
        allowed, left_out = len(tally.allowed), len(tally.left_out)
        lines.append(f"| `{tally.source.preset}` | {tally.source.title} | {allowed + left_out} | {allowed} "
                     f"| {left_out} |")
        reasons.setdefault(tally.source.preset, Counter()).update(tally.left_out.values())
    for preset, counts in reasons.items():
        if counts:
            lines += ["", f"## Left out of `{preset}`", "", "| Operations | Reason |", "|--:|---|"]
            lines += [f"| {count} | {reason} |" for reason, count in counts.most_common()]
    return "\n".join(lines) + "\n"
