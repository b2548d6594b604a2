"""POST /v1/traffic/search"""

import gzip
import lzma

from harness.admin import open_admin


def pages(admin, **filters):
    while True:
        page = admin.post("/v1/traffic/search", **filters).json()
        yield page
        if page["before"] is None:
            return
        filters["before"] = page["before"]


def found(admin, **filters):
    return [line for page in reversed(list(pages(admin, **filters))) for line in page["lines"]]


def test_pages_hold_every_line_once_while_files_are_rotated_and_compressed(gate):
    admin = open_admin(gate)
    tunnel = gate.sandbox().tunnel("denied.test")
    for number in range(350):
        assert tunnel.get(f"/{number}/" + "p" * (number * 17)).status == 403
    lines, search = gate.audit.lines(), pages(admin)
    newest = next(search)
    assert newest["lines"] == lines[-100:] and newest["reached"] == lines[-100]["time"]

    rotated = gate.audit.path.rename(f"{gate.audit.path}.1")
    tunnel.get("/after")
    second = next(search)
    rotated.with_suffix(".1.gz").write_bytes(gzip.compress(rotated.read_bytes(), 1))
    rotated.unlink()
    rest = list(search)
    assert [line for page in [*reversed(rest), second, newest] for line in page["lines"]] == lines
    assert rest[-1]["reached"] == lines[0]["time"]
    assert found(admin) == lines + gate.audit.lines()
    assert [line["path"][:3] for line in found(admin, q="DENIED.test/7/")] == ["/7/"]


def test_a_request_brings_its_response_and_words_match_only_values(gate):
    admin = open_admin(gate)
    gate.add_secret()
    agent = gate.sandbox()
    agent.call(path="/wanted"), agent.call(path="/other")
    gate.audit.response_to(path="/other")
    request = gate.audit.last(path="/wanted")
    for filters in [{"q": "get wanted"}, {"q": request["id"]}, {"q": "wanted", "credential": "api"}]:
        assert found(admin, **filters) == gate.audit.lines(id=request["id"])
    for filters in [{"q": "decision"}, {"q": request["chain"]}, {"sandbox": "agen"}, {"event": "alarm"},
                    {"credential": "api", "key_version": "2", "decision": "allow"}]:
        assert found(admin, **filters) == []
    for wrong in [{"before": "x"}, {"key_version": "1"}, {"q": "a\0b"}, {"q": "a" * 600}]:
        assert admin.post("/v1/traffic/search", **wrong).status == 400


def test_a_log_on_standard_output_is_said_to_have_no_files(gate):
    [page] = pages(open_admin(gate, audit="stdout"))
    assert (page["has_files"], page["lines"]) == (False, [])


def test_a_rotated_file_that_cannot_be_read_is_named_after_what_was_found(gate):
    admin, key, agent = open_admin(gate), gate.add_secret(), gate.sandbox()
    for number in range(30):
        agent.call(path=f"/old/{number}")
    gate.audit.response_to(path="/old/29")
    rotated = gate.audit.path.rename(f"{gate.audit.path}.1")
    agent.call(path="/new")
    text = rotated.read_bytes()
    packed = gzip.compress(text)
    for damaged in lzma.compress(text), packed[:len(packed) // 2], packed[:-8] + b"0000" + packed[-4:]:
        rotated.write_bytes(damaged)
        page = admin.post("/v1/traffic/search", q="/NEW").json()
        assert page["lines"][0]["path"] == "/new"
        rest = admin.post("/v1/traffic/search", q="/NEW", before=page["before"])
        assert rest.status == 500 and rotated.name in rest.body.decode()
        assert rotated.name in gate.cli("identify", stdin=key).stderr
    rotated.write_bytes(text)


def test_a_search_has_few_words(gate):
    admin = open_admin(gate)
    assert [admin.post("/v1/traffic", q="a " * count + "b").status for count in (15, 16)] == [200, 400]
