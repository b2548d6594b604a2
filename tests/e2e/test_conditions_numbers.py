"""Rules that compare a number."""

import json

from harness import api_with
from harness.bodies import FORM, JSON
from harness.judging import DENIED, NO_RULE, SENT, UNREADABLE, Judge

URL = "https://api.test/post"
UNCLEAR = ['"1e1"', '"99999e-9"', '" 5"', '"+5"', '"05"', '"0x5"', '"5 "', '""', '"NaN"', '"\uff15"', "null",
           "true",
           "[5]", "[]", '{"value": 5}']


def amounts(*values):
    return ['{"amount": %s}' % value for value in values]


def denying(condition):
    return (f"[rule large]\nhost = api.test\naction = deny\n{condition}\n" + api_with()
            + "[profile default]\nrules = large, api")


def test_an_allow_needs_a_plain_number_within_the_bounds(gate, origin):
    judge = Judge(gate.launch(api_with(rule="json = /amount <= 8000\njson = /amount >0")), origin, URL)
    judge.expect(SENT, *amounts(8000, "8e3", "8000.000", "0.008E+6", "1e-999999999999", '"8000"', '"0.5"',
                                '"\\u0035"'))
    judge.expect(NO_RULE, "{}",
                 *amounts(8001, "8000.0000000000000000000001", 0, "-0", -1, 2 ** 64 + 5, '"8001"',
                          "1e999999999999", "1" + "0" * 5000, *UNCLEAR))
    judge.expect(UNREADABLE, '{"amount": 1, "amount": 9000}', '{"amount": 1, "Amount": 9000}')


def test_a_deny_holds_unless_the_number_is_plainly_outside_it(gate, origin):
    judge = Judge(gate.launch(denying("json = /amount > 9007199254740992")), origin, URL)
    judge.expect(SENT, *amounts(9007199254740992, -1, '"5"'))
    judge.expect(DENIED, "{}", *amounts(9007199254740993, "1e16", *UNCLEAR))
    gate.reload(denying("json = /amount present\njson = /amount >= 5"))
    assert [judge.outcome(body) for body in ["{}", *amounts(4.9, 5)]] == [SENT, SENT, DENIED]


def test_every_element_is_compared_and_a_field_may_be_optional(gate, origin):
    judge = Judge(gate.launch(api_with(rule="json = /items/*/count? < 3")), origin, URL)
    judge.expect(SENT, "{}", '{"items": [{"count": 2}, {}]}')
    judge.expect(NO_RULE, '{"items": [{"count": 2}, {"count": 3}]}', '{"items": {"count": 3}}')


def test_forms_headers_and_a_sandboxs_own_bound(gate, origin):
    gate.write_policy(api_with(rule="form = amount <= {MOST}\nheader = X-Count? < 3"))
    gate.serve()
    gate.add_secret()
    judge = Judge(gate.sandbox("agent", "--set", "MOST=5000"), origin, URL, FORM)
    judge.expect(SENT, "amount=5000", "amount=%35")
    judge.expect(NO_RULE, "charge=ch_1", "amount=5001", "amount=1e1", "amount=5&amount=5001",
                 "amount=5&amount[]=5001",
                 "amount=5,000", "amount=")
    assert [judge.outcome("amount=5", {**FORM, "X-Count": count}) for count in ["2", "3", "2, 9"]] == [
        SENT, NO_RULE, NO_RULE]
    assert Judge(gate.sandbox("odd", "--set", "MOST=many"), origin, URL, FORM).outcome("amount=1") == NO_RULE


def test_a_graphql_argument(gate, origin):
    rule = "graphql = query\ngraphql_field = query: items\ngraphql_argument = query.items first <= 50"
    judge = Judge(gate.launch(api_with(rule=rule)), origin, URL, JSON)
    query = "query($n: Int) { items(first: $n) }"
    judge.expect(SENT, '{"query": "{ items(first: 50) }"}',
                 json.dumps({"query": query, "variables": {"n": 7}}))
    judge.expect(NO_RULE, '{"query": "{ items(first: 51) }"}', '{"query": "{ items }"}',
                 json.dumps({"query": query, "variables": {"n": 51}}))


def test_a_bound_that_is_no_number_is_an_error(gate):
    for line, words in [("/a <= 8,000", "not a number"), ("/a < 5k", "not a number"),
                        ("/a > 1e999999", "not a number"),
                        ("/a <=", "not a condition"), ("/a =< 5", "/field <= NUMBER"),
                        ("/a keys < 5", "not a condition")]:
        gate.write_policy(api_with(rule=f"json = {line}"))
        assert words in gate.cli("check", status=2).stderr, line
