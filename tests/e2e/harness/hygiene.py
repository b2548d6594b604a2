"""What must hold at the end of every test, whatever it was about."""

import base64
import gzip
import json
import re
from urllib.parse import quote

# What a sanitizer, or INVARIANT(), prints on finding a bug.
BUG_REPORT = re.compile(
    r"(Address|Leak|Thread|UndefinedBehavior)Sanitizer|: runtime error: |: broken invariant: ")


def spellings(secret):
    """A secret in clear, percent-encoded, in hex, and in base64 at each of the three alignments."""
    raw = secret.encode()
    forms = {raw, quote(secret, safe="").encode(), raw.hex().encode()}
    if len(raw) >= 16:
        forms.update(base64.b64encode(bytes(shift) + raw)[4:-4] for shift in range(3))
    return forms


def assert_absent(secrets, content, where):
    for secret in secrets:
        leaked = any(form in content for form in spellings(secret))
        assert not leaked, f"{secret} is in {where}"


def assert_no_key_on_disk(gate):
    for path in gate.home.rglob("*"):
        if path.is_file():
            assert_absent(gate.every_key, path.read_bytes(), path)


def assert_log_is_sound(gate):
    paths = [path for path in gate.audit.path.parent.glob(f"{gate.audit.path.name}*") if path.is_file()]
    for path in paths:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert_absent(gate.every_key | gate.every_token, content, path)
        if not gate.tampered:
            assert content == b"" or content.endswith(b"\n"), f"{path} ends in mid-line"
            for line in content.split(b"\n")[:-1]:
                assert {"time", "event", "node", "seq", "chain"} <= json.loads(line.decode("utf-8")).keys()
    if paths and not gate.tampered:
        gate.write_policy("")  # The test may have left an invalid one.
        gate.chore("log", "verify")


def finish(gate):
    gate.stop()
    assert_no_key_on_disk(gate)
    assert_log_is_sound(gate)
    for output in gate.outputs:
        assert not BUG_REPORT.search(output), output
        assert_absent(gate.every_key, output.encode(), f"this output:\n{output}")
