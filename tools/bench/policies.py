"""Rules that a request must get past before it reaches its own, as in a large organisation's allowlist."""

from dataclasses import dataclass

from origin import HOST, NESTED


@dataclass(frozen=True)
class Decoy:
    """A kind of rule that nearly matches NESTED. Each copy has its own {n}; {api} is the origin."""

    host: str
    path: str
    action: str = "allow"


# Nine, so that a policy of ten has one of each. Five are for the very host that is measured.
DECOYS = (
    Decoy("api.service-{n}.test", "/v1/**"),
    Decoy("*.tenant-{n}.bench.test", NESTED.path),
    Decoy("*.bench.test:{port}", "/v1/tenants/tenant-{n}/**"),
    Decoy("blocked-{n}.bench.test", "/**", "deny"),
    Decoy("{api}", "/v1/repos/acme/app-{n}-*/**"),
    Decoy("{api}", "/v1/repos/*/*/report-{n}"),
    Decoy("{api}", "/*/repos/team-{n}/*/small"),
    Decoy("{api}", "/service-{n}/items/*"),
    Decoy("{api}", "/*/repos/acme/app/secret-{n}", "deny"),
)
DENIED_PATH = "/v1/repos/acme/app/secret-{n}"


def decoy_names(count: int) -> list[str]:
    return [f"decoy-{number}" for number in range(count)]


def decoy_sections(count: int, port: int) -> str:
    sections = []
    for number, name in enumerate(decoy_names(count)):
        decoy = DECOYS[number % len(DECOYS)]
        section = f"[rule {name}]\nhost = {decoy.host}\npath = {decoy.path}\naction = {decoy.action}\n"
        sections.append(section.format(n=number, api=f"{HOST}:{port}", port=port))
    return "".join(sections)


def key_names(count: int) -> list[str]:
    return [f"key-{number}" for number in range(count)]


def key_variable(name: str) -> str:
    return name.upper().replace("-", "_")


def key_sections(count: int, shared_host: str | None) -> str:
    """A credential and a rule for each."""
    sections = []
    for name in key_names(count):
        host = shared_host or f"api.{name}.test"
        sections.append(f"[credential {name}]\nhost = {host}\nenv = {key_variable(name)}\n")
        sections.append(f"[rule {name}]\nhost = {host}\npath = /{name}/**\ncredential = {name}\n")
    return "".join(sections)


def profile_sections(count: int, share_rules: bool) -> str:
    """That many profiles and rules. Each profile has one of the rules, or all of them."""
    names = [f"r{number}" for number in range(count)]
    sections = [f"[rule {name}]\nhost = api.{name}.test\npath = /v1/{name}/**\n" for name in names]
    for name in names:
        sections.append(f"[profile team-{name}]\nrules = {', '.join(names) if share_rules else name}\n")
    return "".join(sections)


def last_denied_path(count: int) -> str:
    """A path on the origin that only the last of the denies for it refuses."""
    return DENIED_PATH.format(n=count - count % len(DECOYS) - 1)
