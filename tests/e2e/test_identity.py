"""An issuer's tokens in place of admin tokens: which are taken, and as whom."""

import base64
import hashlib
import hmac
import json
import resource
import shutil
import time

import pytest

from harness import API, wait_for
from harness.admin import ANY_PORT, Admin, new_token
from harness.certificates import Authority
from harness.oauth import CLIENT_ID
from harness.oidc import KEY_KINDS, PEOPLE, person

WORKLOADS = """
    [rule repo]
    host = other.test
    path = /{repo}/**

    [profile default]
    rules = api

    [profile team-web]
    rules = repo

    [identity pods]
    issuer = corp
    claim = /kubernetes.io/namespace = agents-*
    role = developer
    owner = k8s-{/kubernetes.io/namespace}.{/kubernetes.io/serviceaccount/name}
    profile = default

    [identity jobs]
    issuer = corp
    claim = repository_owner_id = 42
    claim = ref = refs/heads/main
    role = developer
    owner = ci-{repository}
    profile = team-{teams}
    set = repo={repository}
"""
ANN = person("ann", "eng")


def serve(gate, provider, more="", identities=PEOPLE):
    gate.write_policy(API + provider.section() + more + identities, admin_listen=ANY_PORT)
    gate.serve()
    return Admin(gate)


def whoami(port, token, **headers):
    port.gate.every_token.add(token[-40:])
    return port.get("/v1/whoami", {"Authorization": f"Bearer {token}", **headers})


def encoded(part):
    raw = part if isinstance(part, bytes) else json.dumps(part).encode()
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


def test_claims_become_a_role_an_owner_profiles_and_values(gate, provider):
    port = serve(gate, provider, identities=PEOPLE + WORKLOADS)
    ann = whoami(port, provider.token(**ANN)).json()
    assert (ann["role"], ann["owner"], ann["profiles"]) == ("developer", "ann", ["default"])
    lead = provider.token(**person("lea", "eng", "leads"))
    assert whoami(port, lead).json()["role"] == "approver"
    assert whoami(port, lead, **{"Keygate-Role": "developer"}).json()["owner"] == "lea"
    assert whoami(port, lead, **{"Keygate-Role": "admin"}).status == 401

    def pod(namespace, account):
        cluster = {"kubernetes.io": {"namespace": namespace, "serviceaccount": {"name": account}}}
        return whoami(port, provider.token(sub=f"system:serviceaccount:{namespace}:{account}", **cluster))

    assert pod("agents-a", "b.c").json()["owner"] == "k8s-agents-a.b.c"
    assert pod("agents-a.b", "c").json()["owner"] == "k8s-agents-a_2eb.c"
    assert pod("default", "b").status == 401
    assert "not up to 64" in pod("agents-a", "b" * 60).json()["error"]
    squatter = provider.token(**person("k8s-agents-a.b.c", "eng"))
    assert "a name of identity 'pods'" in whoami(port, squatter).json()["error"]

    job = {"sub": "repo:acme/site", "repository_owner_id": 42, "repository": "acme/site",
           "teams": ["db", "web"]}
    assert whoami(port, provider.token(**job, ref="refs/heads/fork")).status == 401
    caller = Admin(gate, provider.token(**job, ref="refs/heads/main"), port.address)
    made = caller.post("/v1/sandboxes", name="job", profile="team-web").json()
    assert (made["owner"], made["set"]) == ("ci-acme_2fsite", ["repo=acme/site"])
    assert gate.audit.last(action="sandbox.create")["actor"] == "oidc:corp:repo:acme/site"

    caller.token = provider.token(**ANN)
    assert caller.post("/v1/sandboxes", name="long", ttl="3h").status == 403
    assert caller.post("/v1/sandboxes", name="usual").status == 200
    assert gate.audit.last(action="sandbox.create")["actor"] == "oidc:corp:id-of-ann (ann@example.com)"


def bad_tokens(provider):
    now = int(time.time())
    header, claims, signature = provider.token(**ANN).split(".")
    key = provider.key_set()["keys"][0]
    by_secret = f"{encoded({'alg': 'HS256', 'kid': key['kid']})}.{claims}"
    mac = hmac.digest(json.dumps(key).encode(), by_secret.encode(), hashlib.sha256)
    other_claims = provider.token(**person("boss", "leads")).split(".")[1]
    return [
        ("has expired", provider.token(**ANN, exp=now - 40)),
        ("lacks the time", provider.token(**ANN, exp=None)),
        ("not valid yet", provider.token(**ANN, nbf=now + 90)),
        ("in the future", provider.token(**ANN, iat=now + 90)),
        ("another audience", provider.token(**ANN, aud=["wiki"])),
        ("another audience", provider.token(**ANN, aud=None)),
        ("not one that the policy trusts", provider.token(**ANN, iss=provider.url + "/")),
        ("not signed", f"{encoded({'alg': 'none'})}.{claims}."),
        ("algorithm is not one of", f"{by_secret}.{encoded(mac)}"),
        ("does not suit", f"{encoded({'alg': 'RS256', 'kid': key['kid']})}.{claims}.{signature}"),
        ("signature is wrong", f"{header}.{other_claims}.{signature}"),
        ("its own key", provider.token({"jku": provider.url + "/keys"}, **ANN)),
        ("'crit'", f"{encoded({'alg': 'ES256', 'crit': ['exp']})}.{claims}.{signature}"),
        ("not verified", provider.token(**{**ANN, "email_verified": False})),
        ("no [identity] fits", provider.token(**person("ann", "sales"))),
        ("no [identity] fits", provider.token(**person("ann", "eng", domain="example.com.evil.test"))),
        ("larger than", provider.token(**ANN, padding="x" * 10000)),
        ("not a JWT", "just-some-made-up.words-with-two.dots-between-them"),
    ]


def test_a_bad_token_is_refused_and_logged_without_its_text(gate, provider):
    port = serve(gate, provider)
    cases = bad_tokens(provider)
    for cause, token in cases:
        answer = whoami(port, token)
        assert answer.status == 401 and cause in answer.json()["error"], cause
    for _ in range(100):
        whoami(port, cases[-1][1])
    assert whoami(port, provider.token(**ANN, exp=int(time.time()) - 10)).status == 200
    gate.stop()

    *lines, rest = gate.audit.lines(action="login.refuse")
    assert all(cause in line["detail"] for (cause, _), line in zip(cases, lines))
    assert lines[0]["actor"].startswith("oidc:corp:id-of-ann") and lines[10]["actor"] == "unknown"
    assert sum(line["actor"] == "unknown" for line in lines) == 60
    assert len(lines) + rest["count"] == len(cases) + 100
    log = gate.audit.path.read_text()
    assert "boss" not in log and not any(token.split(".")[1] in log for _, token in cases)


def test_keys_of_each_kind_are_followed_and_a_stranger_cannot_cause_many_fetches(gate, provider):
    port = serve(gate, provider)
    first = provider.token(**ANN)
    assert whoami(port, first).status == 200
    tokens = []
    for algorithm in KEY_KINDS:
        provider.rotate(algorithm)
        tokens.append(provider.token(**ANN))
    del provider.published[0]
    assert [whoami(port, token).status for token in tokens] == [200] * len(tokens)
    for _ in range(30):
        assert "does not publish" in whoami(port, first).json()["error"]
    assert provider.paths.count("/keys") <= 5


def test_a_withdrawn_key_ends_and_the_last_keys_outlast_only_a_short_outage(gate, provider):
    port = serve(gate, provider, "refresh = 1s\noutage = 2s\n")
    old = provider.token(**ANN)
    assert whoami(port, old).status == 200
    provider.rotate()
    del provider.published[0]
    wait_for(lambda: whoami(port, old).status == 401, "the old key to be dropped")

    provider.is_down, token = True, provider.token(**ANN)
    gate.cli("reload")
    wait_for(lambda: "answered 503" in str(gate.json("status")["warnings"]), "a warning")
    assert whoami(port, token).status == 200
    wait_for(lambda: whoami(port, token).status == 503, "the keys to be too old")
    provider.is_down = False
    wait_for(lambda: whoami(port, token).status == 200, "the keys to be fetched again")


def test_where_the_keys_come_from(gate, provider, authority, tmp_path):
    stranger = Authority(tmp_path, "Another CA")
    gate.settings["upstream_ca"] = stranger.root_file
    port, token = serve(gate, provider), provider.token(**ANN)

    def status_with(more, **settings):
        gate.reload(API + provider.section() + more + PEOPLE, **settings)
        return whoami(port, token).status

    assert whoami(port, token).status == 503
    assert status_with(f"ca = {authority.root_file}") == 200
    assert status_with(f"ca = {stranger.root_file}", upstream_ca=authority.root_file) == 503
    provider.metadata["issuer"] = "https://other.test"
    assert status_with("") == 503 and "not exactly" in str(gate.json("status")["warnings"])
    provider.metadata = {"jwks_uri": provider.url.replace("https", "http") + "/keys"}
    assert status_with("") == 503
    assert status_with(f"jwks = {provider.url}/keys") == 200
    provider.is_down = True
    (tmp_path / "keys.json").write_text(json.dumps(provider.key_set()))
    assert status_with(f"jwks = file:{tmp_path}/keys.json") == 200
    gate.reload(API)
    assert whoami(port, token).status == 401


def test_only_the_tenants_tokens_count(gate, provider):
    everyone = "[identity all]\nissuer = corp\nrole = viewer\nowner = {sub}\n"
    section = provider.section().replace("private", "org = acme")
    gate.write_policy(API + section + everyone, admin_listen=ANY_PORT)
    gate.serve()
    port = Admin(gate)
    statuses = [whoami(port, provider.token(sub="x", org=org)).status for org in ["acme", "acme2", None]]
    assert statuses == [200, 401, 401]


def test_a_policy_that_would_let_strangers_in_or_fold_owners_is_refused(release_gate):
    issuer = "[issuer a]\nurl = https://a.test\naudience = keygate\ntenant = private\n"
    identity = "[identity one]\nissuer = a\nrole = viewer\nowner = {sub}\n"
    narrow = identity + "claim = groups = eng\n"
    second = (issuer + narrow).replace("a.test", "b.test").replace(" a]", " b]").replace("= a\n", "= b\n")
    both = issuer + narrow + second.replace("one", "two")
    for policy, said in [
        (issuer.replace("audience = keygate\n", ""), "needs an 'audience'"),
        (issuer.replace("tenant = private\n", ""), "needs a 'tenant'"),
        (issuer.replace("private", "sub = repo:*"), "exact value"),
        (issuer.replace("private", "aud = keygate"), "same for every tenant"),
        (issuer.replace("https", "http"), "not an https:// URL"),
        (issuer + identity, "would fit every token"),
        (issuer + identity + "claim = email = *@*\n", "would fit every token"),
        (issuer + narrow.replace("{sub}", "{a}{b}"), "two bearers could get one name"),
        (issuer + narrow.replace("{sub}", "{user}"), "needs a 'domain'"),
        (issuer + narrow.replace("viewer", "developer"), "go together"),
        (both, "could give two bearers one owner"),
    ]:
        release_gate.write_policy(API + policy)
        assert said in release_gate.cli("check", status=2).output, policy
    release_gate.write_policy(API + both + "shares_owners = yes\n")
    release_gate.cli("check")


def test_a_command_takes_the_token_from_a_file(gate, provider, tmp_path):
    port, file = serve(gate, provider), tmp_path / "token"
    gate.env.update(KEYGATE_TOKEN_FILE=str(file))
    file.write_text(provider.token(**ANN))
    assert gate.json("whoami", "--server", f"http://{port.host}")["owner"] == "ann"
    file.write_text(provider.token(**ANN, aud="wiki"))
    assert "another audience" in gate.cli("whoami", "--server", f"http://{port.host}", status=1).stderr


def test_revoking_ends_earlier_logins_and_a_bar_later_ones_even_with_an_old_store(gate, provider, tmp_path):
    port = serve(gate, provider)
    flags = "--role", "developer", "--owner", "ann", "--profile", "default"
    named, old = new_token(gate, "anns", *flags), provider.token(**ANN)
    gate.stop()
    shutil.copy(gate.home / "store.db", tmp_path / "old.db")
    gate.serve()
    port, soon = Admin(gate), int(time.time()) + 20
    assert "--bar" in gate.cli("revoke", "--owner", "ann").stdout
    refreshed = provider.token(**ANN, iat=soon, auth_time=soon - 60)
    assert [whoami(port, token).status for token in (named, old, refreshed)] == [401] * 3
    assert "no 'auth_time'" in whoami(port, provider.token(**ANN, iat=soon)).json()["error"]
    new = provider.token(**ANN, iat=soon, auth_time=soon)
    assert whoami(port, new).status == 200

    gate.cli("revoke", "--owner", "ann", "--bar")
    gate.stop()
    shutil.copy(tmp_path / "old.db", gate.home / "store.db")
    gate.serve()
    port = Admin(gate)
    assert "barred" in whoami(port, new).json()["error"] and whoami(port, named).status == 401
    assert whoami(port, provider.token(**person("bob", "eng"))).status == 200
    for command in ("token", "create", "more", *flags), ("sandbox", "create", "more", "--owner", "ann"):
        assert "is barred" in gate.cli(*command, status=1).stderr
    assert [bar["owner"] for bar in gate.json("bar", "list")] == ["ann"]

    gate.cli("bar", "lift", "ann")
    gate.restart()
    port = Admin(gate)
    assert [whoami(port, token).status for token in (new, old, named)] == [200, 401, 401]


def test_a_token_with_no_login_time_passes_a_revocation_only_for_a_program_or_by_choice(gate, provider):
    port, soon = serve(gate, provider, "audience = for-programs\n"), int(time.time()) + 20
    gate.cli("revoke", "--owner", "ann")
    tokens = [provider.token(**ANN, iat=soon, **claims)
              for claims in ({}, {"aud": "for-programs", "azp": CLIENT_ID}, {"aud": "for-programs"})]
    assert [whoami(port, token).status for token in tokens] == [401, 401, 200]
    gate.reload(API + provider.section() + "trust_iat = yes\n" + PEOPLE)
    assert whoami(port, tokens[0]).status == 200


def test_a_bar_outlasts_a_full_disk_and_is_not_lifted_on_one(gate, provider):
    port, soon = serve(gate, provider), int(time.time()) + 20
    token = provider.token(**ANN, iat=soon, auth_time=soon)
    assert whoami(port, token).status == 200
    gate.server.limit(resource.RLIMIT_FSIZE, 100)  # Only the start of `revocations` can still be written.
    gate.cli("revoke", "--owner", "ann", "--bar", status=1)
    gate.cli("bar", "lift", "ann", status=1)
    assert "barred" in whoami(port, token).json()["error"]
    gate.crash_and_restart()
    assert "barred" in whoami(Admin(gate), token).json()["error"]


def test_a_bar_holds_on_every_node(fleet, provider):
    fleet.launch(API + provider.section() + PEOPLE)
    first, second = fleet.nodes
    soon = int(time.time()) + 20
    port, token = Admin(second), provider.token(**ANN, iat=soon, auth_time=soon)
    assert whoami(port, token).status == 200
    first.cli("revoke", "--owner", "ann", "--bar")
    assert whoami(port, token).status == 401
    first.cli("bar", "lift", "ann")
    assert whoami(port, token).status == 200


@pytest.mark.either_store
def test_a_backup_has_the_bars_and_an_older_one_lifts_none(gate, homes):
    gate.cli("revoke", "--owner", "ann", "--bar")
    gate.cli("bar", "lift", "ann")
    gate.cli("revoke", "--owner", "bob", "--bar")
    gate.cli("backup", gate.folder / "backup.db")
    gate.cli("revoke", "--owner", "ann", "--bar")
    gate.cli("restore", gate.folder / "backup.db")
    assert sorted(bar["owner"] for bar in gate.json("bar", "list")) == ["ann", "bob"]
    heir = homes("heir", quick=True).init()
    heir.cli("restore", gate.folder / "backup.db", "--master-key", gate.home / "master.key")
    assert [bar["owner"] for bar in heir.json("bar", "list")] == ["bob"]
