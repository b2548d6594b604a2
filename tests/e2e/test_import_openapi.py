"""`keygate import openapi`, and a preset in a file."""

import json
import re

SERVICE = "[service crm]\npreset = file:crm.ini\n[profile default]\nrules = crm.*\n"
HEAD = "openapi: 3.1.0\nservers: [{url: 'https://api.test'}]\n"


def spec(*operations, **more):
    """An operation is `METHOD PATH`, or that and its object."""
    paths = {}
    for operation in operations:
        name, node = (operation, {}) if isinstance(operation, str) else operation
        method, path = name.split(" ", 1)
        paths.setdefault(path, {})[method.lower()] = node
    return {"openapi": "3.0.3", "servers": [{"url": "https://api.test"}], "paths": paths, **more}


def answers(schema):
    return {"responses": {"200": {"content": {"application/json": {"schema": schema}}}}}


def fields(**schemas):
    return {"type": "object", "properties": schemas}


def run_import(gate, described, *flags, status=0):
    text = json.dumps(described) if isinstance(described, dict) else described
    (gate.folder / "spec").write_bytes(text.encode() if isinstance(text, str) else text)
    return gate.cli("import", "openapi", "spec", *flags, status=status)


def adopt(gate, described, *flags):
    text = run_import(gate, described, *flags).stdout
    (gate.home / "crm.ini").write_text(text)
    gate.write_policy(SERVICE)
    gate.cli("test")
    return text


def expect(gate, outcomes):
    """Each `METHOD PATH` has that effect, or is refused with that code."""
    text = ""
    for number, (request, outcome) in enumerate(outcomes.items()):
        wanted = "deny\ncode" if outcome in ["no_rule", "denied", "ambiguous_path"] else "allow\neffect"
        request = request.replace(" /", " https://api.test/")
        text += f"[test t{number}]\nrequest = {request}\nexpect = {wanted} = {outcome}\n"
    (gate.folder / "tests.ini").write_text(text)
    assert gate.json("test", "tests.ini")["passed"] == len(outcomes)


def lines(text, key):
    return re.findall(rf"(?m)^{key} = (.*?)(?:  ;.*)?$", text)


def test_an_imported_preset_passes_on_only_the_cookie_with_the_key(gate, origin):
    scheme = {"type": "apiKey", "in": "cookie", "name": "sid"}
    adopt(gate, spec("GET /deals", components={"securitySchemes": {"key": scheme}}))
    gate.serve()
    gate.add_secret("crm")
    agent = gate.sandbox()
    for form in ["sid={}", "lb=1; sid={}; session=theirs"]:
        assert agent.get("https://api.test/deals", {"Cookie": form.format(agent.env["CRM"])}).status == 200
        assert origin.last.headers["Cookie"] == f"sid={gate.keys['crm']}"
    assert agent.get("https://api.test/deals", {"Cookie": "session=theirs"}).status == 200
    assert "Cookie" not in origin.last.headers


def test_an_imported_preset_swaps_the_key_and_reloads(gate, origin):
    schemes = {"key": {"type": "apiKey", "in": "header", "name": "X-Key"},
               "user": {"type": "oauth2"}, "old": {"type": "apiKey", "in": "query", "name": "api_key"}}
    deal = fields(next_page_token={}, hook=fields(signing_secret={"type": "string"}))
    text = adopt(gate, spec(("GET /deals/{id}", answers(deal)), "DELETE /deals/{id}",
                            components={"securitySchemes": schemes}))
    assert lines(text, "in") == ["header:X-Key", "header:Authorization", "query:api_key"]
    assert lines(text, "mask") == ["signing_secret"]
    gate.serve()
    gate.add_secret("crm")
    agent = gate.sandbox()
    assert agent.get("https://api.test/deals/7", headers={"X-Key": agent.env["CRM"]}).status == 200
    assert origin.last.headers["x-key"] == gate.keys["crm"]
    assert agent.get("https://api.test/deals/7/notes").refusal == (403, "no_rule")

    assert not gate.json("status")["policy_edited"]
    (gate.home / "crm.ini").write_text(text.replace("/deals/*", "/deals/*/notes"))
    assert gate.json("status")["policy_edited"]
    gate.cli("reload")
    assert agent.get("https://api.test/deals/7/notes").status == 200
    for files in [[], [gate.home / "crm.ini"]]:
        assert "crm.ini:" in gate.cli("test", *files, status=1).stdout


def test_a_fault_in_a_presets_file_is_reported_at_its_line(gate):
    good = "[preset]\nsummary = CRM\n[rule read]\nhost = api.test\n"
    gate.write_policy(SERVICE, enforce="crm.read")
    assert "cannot read" in gate.cli("check", status=2).stderr
    for text, error in [(good + "path = deals", "crm.ini:5: "), (good + "[rul guard]", "crm.ini:5: "),
                        (good + "[proxy]", "has no section [proxy]"), ("[rule read]", "is no preset")]:
        (gate.home / "crm.ini").write_text(text)
        assert error in gate.cli("check", status=2).stderr
    (gate.home / "crm.ini").write_text(good)
    gate.cli("check")


def test_effects_come_from_methods_and_words(gate):
    def choosing(schema):
        return {"parameters": [{"name": "action", "in": "query", "schema": schema}]}

    outcomes = {"GET /deals": "read", "GET /refunds": "read", "POST /search": "submit",
                "DELETE /deals": "irreversible", "POST /refunds": "irreversible", "GET /sendMail": "submit",
                "GET /deals.delete": "irreversible", "TRACE /deals": "no_rule", "PUT /deals": "submit",
                "POST /deals/permissions": "irreversible", "GET /deals/permissions": "read"}
    adopt(gate, spec(
        *outcomes, ("GET /a", {"operationId": "purgeCache"}), ("GET /b", {"summary": "Sends it"}),
        ("GET /c", {"operationId": "getLastRun"}), ("GET /d", choosing({"enum": ["view", "drop"]})),
        ("GET /e", choosing({"enum": ["view"]})), ("GET /f", choosing({})), "GET /g/{delete}",
        ("GET /h", {"operationId": "getOrCreateUser"}), ("GET /i", {"operationId": "fetchAndDelete"})))
    expect(gate, {"GET /h": "submit", "GET /i": "irreversible"})
    expect(gate, {**outcomes, "GET /a": "irreversible", "GET /b": "submit", "GET /c": "read",
                  "GET /d": "irreversible", "GET /e": "read", "GET /f": "irreversible", "GET /g/1": "read"})


def test_no_group_matches_a_request_of_a_higher_effect(gate):
    adopt(gate, spec(
        "GET /a/{id}", "HEAD /a/{id}", "GET /a/delete", "GET /a/token", "POST /b/{id}",
        "POST /b/{id}:cancel", "GET /c/{id}/log", "GET /c/purge/{what}", "GET /d", "GET /d?do=drop",
        "POST /e/note", ("POST /e/{id}", {"summary": "Destroy"}), "GET /f/{id}.json", "GET /f/wipe",
        "HEAD /g", ("GET /g", {"summary": "Restart"}), "GET /h/{id}", "GET /h/all;purge"))
    expect(gate, {
        "GET /a/7": "read", "GET /a/delete": "denied", "HEAD /a/delete": "denied", "GET /a/DELETE": "denied",
        "GET /a/delete.json": "denied", "GET /a/%64elete": "ambiguous_path", "GET /a/token": "denied",
        "POST /b/7": "irreversible", "POST /b/7:cancel": "irreversible", "GET /c/7/log": "read",
        "GET /c/purge/log": "denied", "GET /d?do=drop": "denied", "POST /e/note": "submit",
        "POST /e/7": "irreversible", "GET /f/7.json": "read", "GET /f/wipe.json": "denied",
        "HEAD /g": "submit", "GET /h/7": "read", "GET /h/all;purge": "ambiguous_path"})


def test_operations_that_handle_keys_are_left_out_and_listed(gate):
    schemas = {"App": fields(clientSecret={"type": "string"}),
               "Tree": fields(token={"type": "integer"}, parent={"$ref": "#/components/schemas/Tree"})}
    apps = fields(data={"type": "array", "items": {"allOf": [{"$ref": "#/components/schemas/App"}]}})
    text = adopt(gate, spec(
        "POST /APIKeys", "POST /oauth/token", ("POST /new", {"operationId": "makeToken"}),
        ("GET /apps", answers(apps)), ("GET /tree", answers({"$ref": "#/components/schemas/Tree"})),
        "GET /issues/{key}", components={"schemas": schemas}))
    left_out = ["POST /APIKeys", "POST /oauth/token", "POST /new", "GET /apps"]
    assert [line[4:] for line in text.splitlines() if line.startswith(";   ")] == left_out
    expect(gate, {**dict.fromkeys(left_out, "no_rule"), "GET /issues/A-1": "read", "GET /tree": "read"})


def test_text_from_the_file_adds_nothing_to_the_preset(gate):
    evil = "x\n[rule read]\rhost = *\0 {name} \u2028\"; path = /**"
    odd = ["/**", "/a*", "/a, /**", "/a/../b", "/a//b", "/a%2a", "/a\n[proxy]", "/a{", "/a}", "/{}", "a",
           '/"', "/a\\b", "/a#b", "/a;b"]
    servers = [{"url": url} for url in ["https://*.test", "https://a.test,*", "https://api.test@other.test",
                                        "http://api.test", "https://{x}.test", "https://api.test/*"]]
    described = spec(("GET /ok/{name}{b}/é x", {"summary": evil}), *(f"GET {path}" for path in odd),
                     *((f"GET /s{i}", {"servers": [server]}) for i, server in enumerate(servers)),
                     info={"title": evil}, components={"securitySchemes": {
                         "a\nin = query:q": {"type": "apiKey", "in": "header", "name": "A, query:q"},
                         "b": {"type": "apiKey", "in": "header", "name": "Host"}, "c": {"type": "key"}}})
    described["paths"]["/more"] = {"additionalOperations": {"A\npath = /**": {}}}
    text = adopt(gate, described)
    assert lines(text, "path") == ["/ok/*/%C3%A9%20x"] and set(lines(text, "host")) == {"api.test"}
    assert lines(text, "in") == ["header:Authorization"] and text.count("\n[rule") == 1 and text.isascii()
    assert text.count("No place could be written") == 3 and "this is a guess" in text
    assert "gives no place for the key" in run_import(gate, described).stderr


def test_servers(gate):
    variables = {"region": {"default": "eu", "enum": ["eu", "us"]}, "v": {"default": "v2"}}
    described = spec("GET /a", ("PUT /b", {"servers": [{"url": "https://file:8443"}]}), servers=[
        {"url": "http://localhost"}, {"url": "https://{region}.API.test/{v}/", "variables": variables},
        {"url": "https://staging.test"}])
    text = adopt(gate, described)
    assert set(lines(text, "host")) == {"eu.api.test", "https://file:8443"}
    assert lines(text, "path") == ["/v2/a", "/b"]
    for base, path in [("", "/v2/a"), ("/", "/a"), ("/x", "/x/a")]:
        made = json.loads(run_import(gate, described, "--url", "https://own.test" + base, "--json").stdout)
        assert (made["hosts"], made["left_out"], lines(made["text"], "path")) == (["own.test"], 1, [path])
    based = {"url": "//api.test{base}", "variables": {"base": {"default": "/v3"}}}
    assert lines(run_import(gate, spec("GET /a", servers=[based])).stdout, "path") == ["/v3/a"]
    assert "--url takes" in run_import(gate, described, "--url", "https://*.test", status=1).stderr


def test_swagger_2_in_yaml_with_aliases_and_references(gate):
    text = adopt(gate, """
swagger: 2.0
info: {title: Café 顧客}
host: api.test
basePath: /v1
securityDefinitions: {key: {type: apiKey, in: query, name: key}}
x-common: &common {get: {}, delete: }
paths:
  /a/{id}:
    <<: *common
    get: {responses: {200: {schema: {properties: {password: {type: string}}}}}}
  /b: *common
  /c: {$ref: '#/paths/~1b', put: {}}
""".replace("\n", "\r\n").encode("utf-16"))
    assert lines(text, "in") == ["query:key"] and lines(text, "summary") == ["Café 顧客"]
    expect(gate, {"GET /v1/a/7": "no_rule", "DELETE /v1/a/7": "irreversible", "GET /v1/b": "read",
                  "GET /v1/c": "read", "PUT /v1/c": "submit"})


def test_aliases_are_not_expanded(gate):
    doubled = "".join(f"x-{i + 1}: &a{i + 1} {{allOf: [*a{i}, *a{i}]}}\n" for i in range(100))
    text = HEAD + "x-0: &a0 {}\n" + doubled + "paths: {/a: {get: {responses: {200: {schema: *a100}}}}}"
    assert lines(run_import(gate, text).stdout, "path") == ["/a"]


def test_a_bad_file_gets_a_clear_error_and_nothing_is_fetched(gate, origin):
    chain = "".join(f"x-{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(300))
    for described, error in [
        ("", "it is empty"), ("{\n]", "line 2 is not valid JSON"), ("a: [\n", "is not valid YAML"),
        ("a: 1", "no OpenAPI description"), ("openapi: 4.0.0", "only OpenAPI 3"), (HEAD, "no operation"),
        (HEAD + "paths: &p {/a: *p}", "line 3 has an alias inside its own anchor"),
        (HEAD + "paths: *p", "no anchor"), (HEAD + "openapi: 3", "line 3 repeats the key"),
        (HEAD + "---\na: 1", "second document"), ("[" * 5000, "nested too deeply"),
        ("x-0: &a0 1\n" + chain, "nested too deeply"), (b"a: \xff", "UTF-8"),
        (HEAD + "paths: {/a: {$ref: '#/paths/~1b'}, /b: {$ref: '#/paths/~1a'}}", "part of a loop"),
        (HEAD + "paths: {/a: {$ref: other.yaml}}", "reads no other file"),
        (spec(("GET /a", answers({"$ref": "https://api.test/a.json"}))), "reads no other file"),
        (spec(("GET /a", answers({"$ref": "#/nothing"}))), "names nothing"),
        (spec(("GET /a", answers({"$ref": "#/" + "a" * 5000}))), "more than 4096 bytes"),
        (spec("GET /a", servers=[{"url": "/v1"}]), "--url"), (spec("GET /tokens"), "every operation"),
        (spec("GET /a", servers=[{"url": "https://{t}.test", "variables": {"t": {"default": "demo"}}}]),
         "--url"),
    ]:
        done = run_import(gate, described, status=1)
        assert error in done.stderr and done.stdout == "", error
    assert origin.requests == []
