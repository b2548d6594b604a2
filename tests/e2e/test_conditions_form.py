"""Rules that read forms, URL-encoded and multipart."""

import gzip
import io

from harness import api_with
from harness.bodies import FORM, JSON
from harness.codings import pack
from harness.judging import DENIED, NO_RULE, SENT, UNREADABLE, Judge, multipart

URL = "https://api.test/post"
ONE_CHANNEL = api_with(rule="form = channel in bots")
MULTIPART = {"Content-Type": "multipart/form-data; boundary=edge"}


def field(name, value, more=""):
    return f'Content-Disposition: form-data; name="{name}"{more}', value


def test_url_encoded_fields(gate, origin):
    judge = Judge(gate.launch(ONE_CHANNEL), origin, URL, FORM)
    judge.expect(SENT, "channel=bots", "text=a+b%26channel%3Dgeneral&channel=bots", "%63hannel=b%6Fts",
                 "channel=bots&channel=bots", "&flag&channel=bots&", "channel=bots&channels=general")
    judge.expect(
        NO_RULE, "", "text=hello", "channel=", "channel=general", "channel=bots%00", "channel=bots+",
        "channel=bots&channel=general", "channel=general&channel=bots", "channel=bots&channel[]=general",
        "channel=bots&channel%5B0%5D=general", "channel=bots&[channel]=general", "channel[]=bots")
    judge.expect(UNREADABLE, "channel=bots&Channel=general")
    judge.expect(UNREADABLE, "channel=bots", query="?channel=general")
    judge.expect(UNREADABLE, '{"channel": "bots"}', headers=JSON)
    assert judge.outcome("channel=bots&text=a;channel=general") != SENT
    judge.expect(SENT, "channel=bots", headers={"Content-Type": FORM["Content-Type"] + "; charset=UTF-8"})
    judge.expect(SENT, pack("gzip", b"channel=bots"), headers={**FORM, "Content-Encoding": "gzip"})
    judge.expect(NO_RULE, pack("gzip", b"channel=general"), headers={**FORM, "Content-Encoding": "gzip"})


def test_multipart_fields(gate, origin):
    judge = Judge(gate.launch(ONE_CHANNEL), origin, URL, MULTIPART)
    bots, general = field("channel", "bots"), field("channel", "general")
    upload = field("file", "\0channel=general\r\n--edg\r\n", '; filename="a.bin"')
    judge.expect(SENT, multipart(bots), multipart(upload, bots),
                 multipart(("content-disposition: form-data; name=channel", "bots")))
    judge.expect(SENT, multipart(bots), headers={"Content-Type": 'multipart/form-data; boundary="edge"'})
    judge.expect(NO_RULE, multipart(general), multipart(bots, general), multipart(upload))
    judge.expect(
        UNREADABLE, multipart(bots)[:-10], multipart(bots, boundary="other"),
        multipart(bots) + multipart(general), multipart(bots, field("Channel", "general")),
        multipart(bots, field("text", "general", '; name="channel"')),
        multipart(bots, field("text", "general", "; name*=utf-8''channel")),
        multipart(bots, field("text", "general", "\r\n" + general[0])),
        multipart(field("channel", "bots", "\r\nContent-Transfer-Encoding: base64")))
    for kind in "multipart/form-data", "multipart/form-data; boundary=edge; boundary=other":
        judge.expect(UNREADABLE, multipart(bots), headers={"Content-Type": kind})


def test_curl_posts_both_kinds_of_form(gate, origin, tmp_path):
    (tmp_path / "upload").write_bytes(bytes(range(256)) * 8192)
    done = gate.launch(ONE_CHANNEL).run("sh", "-c", f"""
        for channel in bots general; do
            curl -s -o /dev/null -w '%{{http_code}} ' -d channel=$channel --data-urlencode 'text=a&b' {URL}
            curl -s -o /dev/null -w '%{{http_code}} ' --http1.1 -F file=@../upload -F channel=$channel {URL}
        done
    """)
    assert done.stdout.split() == ["200", "200", "403", "403"]
    assert len(origin.requests) == 2
    assert (tmp_path / "upload").read_bytes() in origin.last.body


def test_wildcard_names_and_a_deny_rule(gate, origin):
    judge = Judge(gate.launch(api_with(rule="form = items[*][price] in price_a, price_b") + """
        [rule never-confirm]
        host = api.test
        form = confirm in true
        action = deny
    """), origin, URL, FORM)
    order = "items[0][price]=price_a&items%5B1%5D%5Bprice%5D=price_b"
    judge.expect(SENT, order, f"{order}&confirm=false")
    judge.expect(NO_RULE, f"{order}&items[2][price]=price_c", "items[0][quantity]=1")
    judge.expect(DENIED, f"{order}&confirm=false&confirm=true", f"{order}&confirm=TRUE")
    judge.expect(UNREADABLE, order, query="?items[2][price]=price_c")


def test_a_rule_with_json_and_form_lines_takes_either_body(gate, origin):
    judge = Judge(gate.launch(ONE_CHANNEL + "json = /channel in bots"), origin, URL)
    judge.expect(SENT, '{"channel": "bots"}')
    judge.expect(NO_RULE, '{"channel": "general"}')
    judge.expect(SENT, "channel=bots", headers=FORM)
    judge.expect(NO_RULE, "channel=general", headers=FORM)
    judge.expect(UNREADABLE, '{"channel": "general", "text": "&channel=bots&"}', headers=FORM)
    judge.expect(UNREADABLE, "channel=bots", headers={"Content-Type": "text/plain"})


def test_a_compressed_form_must_pass_as_sent_too(gate, origin):
    def named(file_name):
        packed = io.BytesIO()
        with gzip.GzipFile(file_name, "wb", fileobj=packed, mtime=0) as file:
            file.write(b"channel=bots")
        return packed.getvalue()

    gzipped = {"Content-Encoding": "gzip"}
    judge = Judge(gate.launch(ONE_CHANNEL + "form = confirm absent"), origin, URL, {**FORM, **gzipped})
    judge.expect(SENT, named("form.txt"))
    judge.expect(NO_RULE, named("&channel=general&"), named("&confirm=true&"))
    judge.expect(UNREADABLE, pack("gzip", b"channel=bot") + pack("gzip", b"s"))
    parts = multipart(field("channel", "bots")).encode()
    judge.expect(SENT, gzip.compress(parts), headers={**MULTIPART, **gzipped})
    judge.expect(UNREADABLE, gzip.compress(parts, compresslevel=0), headers={**MULTIPART, **gzipped})


def test_a_body_that_is_both_json_and_a_form_is_refused(gate, origin):
    judge = Judge(gate.launch(ONE_CHANNEL + "json = /channel in bots"), origin, URL, FORM)
    judge.expect(UNREADABLE, ' [{"channel": "general", "text": "&channel=bots&"}]')
    judge.expect(UNREADABLE, '{"channel": "bots", "text": "&channel=general&"}',
                 headers={"Content-Type": FORM["Content-Type"] + "+json"})
    judge.expect(SENT, 'channel=bots&blocks=[{"type": "divider"}]')


def test_a_file_or_an_escaped_part_name_is_a_value_but_not_presence(gate, origin):
    judge = Judge(gate.launch(ONE_CHANNEL), origin, URL, MULTIPART)
    bots = field("channel", "bots")
    for name, more in ("channel", '; filename="a"'), ("%63hannel", ""):
        judge.expect(NO_RULE, multipart(field(name, "bots", more)), multipart(bots, field(name, "all", more)))
        judge.expect(SENT, multipart(bots, field(name, "bots", more)))


def test_names_are_read_as_rack_reads_them(gate, origin):
    policy = api_with(rule="form = confirm? in false\nform = card[number] absent\nform = source* absent")
    judge = Judge(gate.launch(policy), origin, URL, FORM)
    judge.expect(SENT, "confirm=false&card[name]=a&reconfirm=true")
    judge.expect(NO_RULE, "[confirm]=true", "confirm]=true", "a=1& confirm=true", "%5Bconfirm%5D=true",
                 "card[number=1", "card]number=1", "[card][[number]]=1", "[source][number]=1")
    judge.expect(UNREADABLE, "name=a", query="?source[number]=1")


def test_json_that_only_a_lenient_parser_takes_is_no_form_either(gate, origin):
    judge = Judge(gate.launch(api_with(rule="form = channel in C1")), origin, URL, FORM)
    judge.expect(UNREADABLE, '{"channel":"C2","x":"&channel=C1&"}x', '[{"n":NaN,"x":"&channel=C1&"}]')
