"""Keys in HTML entities, hex, another case and wrapped base64, as other programs' encoders write them."""

import base64
import html
import html.entities
import json
import re
import string
import textwrap
from urllib.parse import quote

import pytest

from harness import API, LAST_CHUNK, chunk, head, wait_for

KEY = "sk-made_up+A/b=c&D\"e'<fj>-0123456789xYz"
NAMES = {text: name for name, text in html.entities.html5.items() if name.endswith(";") and text.isascii()}
WRAPS = {"base64": (76, "\n"), "MIME": (76, "\r\n"), "PEM": (64, "\n"), "YAML": (60, "\n    "),
         "XML": (76, "&#13;\n")}


def echoed(agent, origin, text):
    origin.on("/echo", lambda request: request.reply(text))
    return agent.get("https://api.test/echo").body.decode()


def wrapped(plain, style):
    width, line_end = WRAPS[style]
    lines = textwrap.wrap(base64.b64encode(plain.encode()).decode(), width)
    return "".join(line + line_end for line in lines)


def test_a_key_is_masked_in_entities_other_escapes_and_one_case(gate, origin):
    gate.add_secret(key=KEY)
    agent = gate.launch()
    for spelling in [html.escape(KEY), html.escape(html.escape(KEY)), quote(html.escape(KEY)),
                     json.dumps(html.escape(KEY))[1:-1].replace("&", r"\u0026"),
                     "".join(f"&#{ord(c)};" for c in KEY), "".join(f"&#x{ord(c):X};" for c in KEY),
                     re.sub(r"\W", lambda found: f"&#x{ord(found[0]):04x};", KEY),
                     re.sub(r"fj|[_+/=&\"'<>]", lambda found: "&" + NAMES[found[0]], KEY),
                     re.sub(r"\W", lambda found: f"\\x{ord(found[0]):02x}", KEY),
                     re.sub(r"[-_+]", r"\\\g<0>", KEY), KEY.lower(), KEY.upper()]:
        assert echoed(agent, origin, f"<p>{spelling}</p>") == f"<p>{'*' * len(spelling)}</p>"
    nearly = html.escape(KEY[:-1]) + "&amp;" + html.escape(KEY[1:])
    assert echoed(agent, origin, nearly) == nearly


def test_every_name_that_html_has_for_a_keys_characters_is_known(gate, origin):
    key = gate.add_secret(key=f"madeup{string.punctuation}\tfj")
    agent = gate.launch()
    spellings = [key.replace(text, "&" + name) for name, text in html.entities.html5.items()
                 if name.endswith(";") and text in key]
    assert len(spellings) > 40
    assert echoed(agent, origin, "\n".join(spellings)).split("\n") == ["*" * len(each) for each in spellings]


def test_hex_that_held_a_key_decodes_to_asterisks(gate, origin):
    agent, key = gate.launch(), gate.keys["api"]
    digits, stars = f"Bearer {key}.".encode().hex(), f"Bearer {'*' * len(key)}.".encode()
    for before, spelling in [("", digits), ("0x", digits.upper()), ("f", digits)]:
        assert bytes.fromhex(echoed(agent, origin, before + spelling).removeprefix(before)) == stars


@pytest.mark.parametrize("style", WRAPS)
def test_wrapped_base64_keeps_its_lines_and_decodes_to_asterisks(gate, origin, style):
    agent, key = gate.launch(), gate.keys["api"]
    for offset in range(1, 60, 4):
        sent = wrapped("x" * offset + key + "y" * 70, style)
        got = echoed(agent, origin, sent)
        assert list(map(len, got.split("\n"))) == list(map(len, sent.split("\n")))
        plain = base64.b64decode(html.unescape(got))
        assert plain[offset + 1:-71] == b"*" * (len(key) - 2)
        assert (plain[:offset], plain[-70:]) == (b"x" * offset, b"y" * 70)


def test_wrapped_base64_is_masked_wherever_it_is_split(gate, origin):
    agent = gate.launch()
    sent = wrapped("x" * 40 + gate.keys["api"] + "y" * 10, "MIME").encode()
    masked = echoed(agent, origin, sent).encode()
    assert masked != sent
    tunnel = agent.tunnel()
    for cut in range(1, len(sent)):
        origin.raw("/", head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"})
                   + chunk(sent[:cut]) + chunk(sent[cut:]) + LAST_CHUNK)
        assert tunnel.get("/").body == masked


def test_events_and_lines_that_end_in_long_words_pass_at_once(gate, origin):
    feed, digits = origin.feed(), base64.b64encode(b"some sound" * 20)[:200]
    stream = gate.launch().listen()
    for event in [b"data: %s\n\n" % digits, b"data: %s\r\n\r\n" % digits, b"data: %s\r\r" % digits,
                  b'{"audio":"%s"}\n' % digits, b'"%s"\r\n' % digits, b"1" * 80 + b"\n",
                  b"digest " + b"0123456789abcdef" * 4 + b"\n", b"-" * 72 + b"\n"]:
        feed.send(event)
        assert stream.read(len(event)) == event


def test_a_line_of_base64_waits_for_the_next_whatever_it_holds(gate, origin):
    feed = origin.feed()
    stream = gate.launch().listen()
    for ending in [gate.keys["api"][:27], "z" * 27]:
        line = wrapped("x" * 30 + ending, "base64").encode()
        feed.send(b"guess " + line)
        assert stream.read(6) == b"guess "
        feed.send(b"\n")
        assert next(stream.pieces) == line + b"\n"


@pytest.mark.parametrize("spelling", ["entities", "wrapped"])
def test_a_request_is_searched_in_these_spellings_wherever_it_is_split(gate, origin, spelling):
    gate.add_secret(key=KEY)
    # The search for secrets by their shape would hold the first piece back, and so join the two.
    agent = gate.launch(API + "[rule other]\nhost = other.test\nsecrets = allow")
    text = (html.escape(KEY) if spelling == "entities" else wrapped("x" * 40 + KEY, "MIME")).encode()
    text = b"found " + text + b" and some words" * 30
    arrived = []
    origin.on("/", lambda request: arrived.extend(request.pieces()), read_body=False)
    for cut in [12, 30] if spelling == "entities" else [20, 70, 82, 83, 84, 90]:
        arrived.clear()
        tunnel = agent.tunnel("other.test")
        tunnel.send(head("POST / HTTP/1.1", {"Host": "other.test", "Transfer-Encoding": "chunked"})
                    + chunk(text[:cut]))
        wait_for(lambda: b"".join(arrived) == text[:cut], "the first piece to be passed on")
        tunnel.send(chunk(text[cut:]) + LAST_CHUNK)
        assert tunnel.response().refusal == (403, "secret_in_request")
