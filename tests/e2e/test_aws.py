"""`type = aws`: a sandbox signs with placeholders, and an origin that knows the real keys checks them."""

import json
import random

import pytest
from botocore.auth import S3SigV4QueryAuth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness import hygiene, wait_for
from harness.approvals import waiting
from harness.h2_origin import H2Origin
from harness.s3 import REGION, aws, in_chunks, made_up_keys, placeholders, sha256, signed, with_bucket

MIB = 1 << 20
HOST = f"acme.s3.{REGION}.amazonaws.com"
BUCKET = f"https://{HOST}"
PRESET = f"""
    [service aws]
    preset = aws-s3
    bucket = acme
    region = {REGION}
    [profile default]
    rules = aws.*
"""
ANY_SERVICE = """
    [rule aws]
    host = api.test
    credential = aws
    [credential aws]
    type = aws
    host = api.test
"""


def serving(gate, origin):
    gate.hosts.update(dict.fromkeys([HOST, "api.test"], origin.address))
    yield with_bucket(origin)
    assert origin.bucket.faults == []


@pytest.fixture
def s3(gate, origins):
    yield from serving(gate, origins())


@pytest.fixture
def h2_s3(gate, origins):
    yield from serving(gate, origins(H2Origin))


def launch(gate, s3, policy=PRESET, temporary=False, **settings):
    keys = s3.bucket.keys = made_up_keys(gate, temporary)
    gate.write_policy(policy, **settings)
    gate.serve()
    gate.add_secret("aws", key=":".join(filter(None, [keys.access_key, keys.secret_key, keys.token])))
    return gate.sandbox()


def test_the_aws_cli_uploads_lists_and_downloads_100_mb_in_flat_memory(release_gate, s3):
    agent = launch(release_gate, s3, max_inspect="1m")
    data = random.Random(1).randbytes(100 * MIB)
    original, copy = release_gate.folder / "original", release_gate.folder / "copy"
    original.write_bytes(data)
    before = release_gate.server.memory("VmHWM")

    aws(agent, "s3", "cp", original, "s3://acme/big.bin")
    assert len(s3.bucket.parts) == 13 and sha256(s3.bucket.objects["big.bin"]) == sha256(data)
    assert release_gate.server.memory("VmHWM") - before < 16 * MIB  # Ten parts of 8 MiB travel at once.
    assert f"{len(data)} big.bin" in aws(agent, "s3", "ls", "s3://acme").stdout
    aws(agent, "s3", "cp", "s3://acme/big.bin", copy)
    assert sha256(copy.read_bytes()) == sha256(data)
    assert not s3.saw(agent.env["AWS_ACCESS_KEY_ID"]) and not s3.saw(s3.bucket.keys.secret_key)
    original.unlink()
    copy.unlink()


def test_the_aws_cli_syncs_awkward_keys_and_sends_a_checksum_as_a_trailer(gate, s3):
    agent = launch(gate, s3, temporary=True)
    names = ["a b", "a+b", "100%", "%41", "a&b=c?d#e", "~!$'()*,;:@", "räksmörgås ሴ", "..a", "[{^|`\"<>}]"]
    folder = gate.folder / "files"
    folder.mkdir()
    for name in names:
        (folder / name).write_text(name)
    aws(agent, "s3", "sync", folder, "s3://acme/x y+z//")
    assert s3.bucket.objects == {f"x y+z//{name}": name.encode() for name in names}

    aws(agent, "s3api", "put-object", "--bucket", "acme", "--key", "summed", "--body", folder / "a b",
        "--checksum-algorithm", "CRC32")
    assert s3.last.headers["X-Amz-Content-SHA256"] == "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
    assert s3.bucket.objects["summed"] == b"a b"


def test_temporary_keys_come_from_a_source_and_change_behind_one_placeholder(gate, s3):
    def issue():
        keys = s3.bucket.keys = made_up_keys(gate, temporary=True)
        (gate.folder / "keys.json").write_text(json.dumps({"Credentials": {
            "AccessKeyId": keys.access_key, "SecretAccessKey": keys.secret_key, "SessionToken": keys.token,
            "Expiration": "2100-01-01T00:00:00Z"}}))

    issue()
    gate.write_policy(ANY_SERVICE + f"source = command:cat {gate.folder}/keys.json\nrefresh = 1s\n")
    gate.serve()
    agent = gate.sandbox()
    own = Credentials(*placeholders(agent).get_frozen_credentials()[:2], "the-sandboxes-own-token")
    wait_for(lambda: signed(agent, "GET", "https://api.test/", keys=own).status == 200, "the first keys")
    assert s3.bucket.faults == []
    issue()
    wait_for(lambda: signed(agent, "GET", "https://api.test/").status == 200, "the next keys")
    s3.bucket.faults.clear()  # The first keys served until the source was read again.


def test_a_rotated_session_has_its_own_expiry_unless_the_operator_set_an_earlier_one(gate):
    def store(verb, year, *flags):
        keys = made_up_keys(gate, temporary=True)
        secret = {"AccessKeyId": keys.access_key, "SecretAccessKey": keys.secret_key}
        if year:
            secret.update(SessionToken=keys.token, Expiration=f"{year}-01-01T00:00:00Z")
        gate.cli("secret", verb, "aws", *flags, stdin=json.dumps(secret))
        expires = gate.listed("secret", "aws")["expires"]
        return expires and int(expires[:4])

    gate.write_policy(ANY_SERVICE)
    gate.serve()
    assert store("add", 2090) == 2090
    assert store("rotate", 2095) == 2095
    assert store("rotate", None) is None
    assert store("rotate", 2095, "--expires", "2080-01-01T00:00:00Z") == 2080
    assert store("rotate", 2099) == 2080


def test_another_service_gets_the_hash_of_the_whole_body_and_a_path_escaped_twice(gate, s3):
    agent = launch(gate, s3, ANY_SERVICE, max_inspect="64k")
    url = "https://api.test/functions/arn%3Aaws%3Aa%20b//invocations?b=2&a=%2F&a"
    headers = {"Content-Type": "application/json", "Accept-Encoding": "gzip, made-up"}
    assert signed(agent, "POST", url, b'{"a": 1}', headers, "lambda").status == 200
    assert list(s3.bucket.objects.values()) == [b'{"a": 1}']
    assert f"/{REGION}/lambda/" in s3.last.headers["Authorization"]
    assert "X-Amz-Content-SHA256" not in s3.last.headers

    too_large = signed(agent, "POST", url, bytes(65 * 1024), service="lambda")
    assert too_large.refusal == (403, "uninspectable_body")
    events = {"X-Amz-Content-SHA256": "STREAMING-AWS4-HMAC-SHA256-EVENTS"}
    refused = signed(agent, "POST", url, b"event", events, "transcribe")
    assert refused.refusal == (400, "bad_request") and "events" in refused.json()["detail"]
    assert len(s3.requests) == 1


@pytest.mark.parametrize("origin_kind", ["s3", "h2_s3"])
def test_signed_chunks_are_signed_again_over_either_protocol(gate, request, origin_kind):
    s3 = request.getfixturevalue(origin_kind)
    agent = launch(gate, s3, ANY_SERVICE, temporary=True, max_inspect="64k")
    for length, size, trailer in [(300_000, 65536, False), (3 * MIB, 2 * MIB, True), (0, 1, True)]:
        data = random.Random(length).randbytes(length)
        assert signed(agent, "PUT", "https://api.test/a%20b", *in_chunks(data, size, trailer)).status == 200
        assert signed(agent, "GET", "https://api.test/a%20b").body == data
    assert signed(agent, "PUT", "https://api.test/plain", b"undeclared").status == 200
    assert s3.last.headers["X-Amz-Content-SHA256"] == "UNSIGNED-PAYLOAD"


def test_a_large_upload_in_signed_chunks_is_not_held(release_gate, s3):
    agent = launch(release_gate, s3)
    before = release_gate.server.memory("VmHWM")
    assert signed(agent, "PUT", f"{BUCKET}/big", *in_chunks(bytes(30 * MIB), 128 * 1024)).status == 200
    assert release_gate.server.memory("VmHWM") - before < 8 * MIB


def test_broken_chunks_never_make_a_whole_request(gate, s3):
    agent = launch(gate, s3)
    body, headers = in_chunks(b"a" * 20, 10)
    del headers["Content-Length"]
    for broken, refusal in [(body[:-2], (400, "bad_request")), (body + b"more", (400, "bad_request")),
                            (body.replace(b"a;", b"9;"), (400, "bad_request")),
                            (body.replace(b"a;", b"200001;"), (413, "too_large"))]:
        assert signed(agent, "PUT", f"{BUCKET}/a", broken, headers).refusal == refusal
    gate.stop()
    wait_for(lambda: len(s3.closed_connections) == s3.connections, "the origin to read what it was sent")
    assert not any(request.complete for request in s3.requests)


def test_another_key_a_presigned_url_and_a_revoked_key_are_refused(gate, s3):
    agent = launch(gate, s3)
    foreign = Credentials("MADEUPFOREIGNKEYID00", "made-up-foreign-secret")
    assert signed(agent, "PUT", f"{BUCKET}/a", b"data", keys=foreign).refusal == (403, "foreign_credential")
    for keys in [foreign, placeholders(agent)]:
        presigned = AWSRequest("GET", f"{BUCKET}/a")
        S3SigV4QueryAuth(keys, "s3", REGION).add_auth(presigned)
        assert agent.get(presigned.url).refusal == (403, "foreign_credential")
    assert signed(agent, "PUT", f"{BUCKET}/a?acl").refusal == (403, "denied")
    assert s3.requests == []

    assert signed(agent, "GET", f"{BUCKET}/").status == 200
    gate.cli("secret", "revoke", "aws")
    assert signed(agent, "GET", f"{BUCKET}/").refusal == (403, "credential_revoked")
    assert len(s3.requests) == 1


def test_a_queued_upload_is_signed_when_it_is_approved_with_the_keys_of_that_time(gate, s3):
    agent = launch(gate, s3, PRESET + "submit = queue\n")
    data = random.Random(2).randbytes(200_000)
    uploads = {"hashed": (data, {"X-Amz-Content-SHA256": sha256(data)}),
               "chunked": in_chunks(data, 65536, True)}
    for key, upload in uploads.items():
        assert signed(agent, "PUT", f"{BUCKET}/reports/{key}", *upload).refusal == (403, "queued")
    keys = s3.bucket.keys = made_up_keys(gate)
    gate.cli("secret", "rotate", "aws", stdin=f"{keys.access_key}:{keys.secret_key}\n")

    for item in waiting(gate, 2):
        assert HOST in item["audience"] and item["impact"].startswith("Writes reports/")
        assert "answered 200" in gate.cli("approve", item["id"]).stdout
    assert s3.bucket.objects == {"reports/hashed": data, "reports/chunked": data}


def test_an_error_that_repeats_the_session_token_is_scrubbed(gate, s3):
    agent = launch(gate, s3, temporary=True)
    keys = s3.bucket.keys
    response = signed(agent, "PUT", f"{BUCKET}/a", b"data", {"X-Amz-Content-SHA256": sha256(b"other")})
    assert "wrong hash" in str(s3.bucket.faults.pop())
    assert response.status == 403 and b"x-amz-security-token:****" in response.body
    hygiene.assert_absent([keys.access_key, keys.token, keys.token.encode().hex(" ")], response.body, "it")
    assert b"<SignatureProvided>" + b"*" * 64 in response.body


def test_chunks_that_are_held_back_count_against_the_sandbox(gate, origin):
    gate.write_policy(ANY_SERVICE, max_inspect="256k")
    gate.add_secret("aws", key=f"AKIAMADEUP:{gate.new_key()}")
    gate.serve()
    agent, (body, headers) = gate.sandbox(), in_chunks(bytes(2 * MIB), 2 * MIB)
    request = AWSRequest("PUT", "https://api.test/a", {**headers, "Content-Length": str(len(body))})
    SigV4Auth(placeholders(agent), "s3", REGION).add_auth(request)
    for _ in range(5):
        connection = agent.tunnel()
        connection.send_request("PUT", "/a", request.headers.items())
        connection.send(body[:2 * MIB - 1000])
    assert gate.audit.wait_for(event="response")["code"] == "overloaded"
