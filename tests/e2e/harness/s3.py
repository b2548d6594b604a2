"""A small S3 that checks every signature with botocore, and the ways in which a sandbox signs."""

import base64
import hashlib
import io
import re
import secrets
import time
import zlib
from datetime import datetime, timezone
from urllib.parse import quote, unquote

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials


REGION = "eu-north-1"
CHUNKS = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"
AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<id>\w+)/\d{8}/(?P<region>[\w-]+)/(?P<service>[\w-]+)"
    r"/aws4_request, SignedHeaders=(?P<names>\S+), Signature=(?P<signature>\w{64})")
MODIFIED = {"Last-Modified": "Wed, 02 Jan 2030 03:04:05 GMT", "ETag": '"made-up"'}


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def checksum(data):
    return b"x-amz-checksum-crc32:" + base64.b64encode(zlib.crc32(data).to_bytes(4, "big"))


def crc64nvme(data):
    from awscrt import checksums  # It comes with the versions of the AWS CLI that send this.
    return b"x-amz-checksum-crc64nvme:" + base64.b64encode(checksums.crc64nvme(data).to_bytes(8, "big"))


def made_up_keys(gate, temporary=False):
    token = gate.new_key(base64.b64encode(secrets.token_bytes(1201)).decode()) if temporary else None
    return Credentials(gate.new_key(f"MADEUP{secrets.token_hex(7).upper()}"),
                       gate.new_key(base64.b64encode(secrets.token_bytes(30)).decode()), token)


# The sandbox's side

def aws(agent, *arguments, status=0):
    """Runs Debian's AWS CLI, which finds its keys in the sandbox's environment and looks nowhere else."""
    return agent.run("env", "AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=/dev/null",
                     "AWS_SHARED_CREDENTIALS_FILE=/dev/null", f"AWS_REGION={REGION}", "AWS_PAGER=",
                     "AWS_MAX_ATTEMPTS=1", "/usr/bin/aws", *arguments, status=status)


def placeholders(agent):
    return Credentials(agent.env["AWS_ACCESS_KEY_ID"], agent.env["AWS_SECRET_ACCESS_KEY"])


def signed(agent, method, url, body=None, headers=None, service="s3", keys=None):
    """Sends a request that botocore has signed. It has x-amz-content-sha256 only if `headers` does."""
    request = AWSRequest(method, url, headers, body)
    SigV4Auth(keys or placeholders(agent), service, REGION).add_auth(request)
    return agent.request(method, url, request.headers.items(), body)


def in_chunks(data, size, trailer=False):
    """The body and headers of a signed aws-chunked upload. keygate ignores its signatures."""
    pieces = [data[at:at + size] for at in range(0, len(data), size)]
    body = b"".join(b"%x;chunk-signature=%064d\r\n%s\r\n" % (len(piece), 0, piece) for piece in pieces)
    body += b"0;chunk-signature=%064d\r\n" % 0
    headers = {"Content-Encoding": "aws-chunked", "X-Amz-Decoded-Content-Length": str(len(data)),
               "X-Amz-Content-SHA256": CHUNKS + "-TRAILER" * trailer}
    if trailer:
        body += b"%s\r\nx-amz-trailer-signature:%064d\r\n" % (checksum(data), 0)
        headers["X-Amz-Trailer"] = "x-amz-checksum-crc32"
    body += b"\r\n"
    return body, {**headers, "Content-Length": str(len(body))}


# The origin's side

class Signatures:
    """Checks one request's signatures in order, and raises AssertionError at the first that is wrong."""

    def __init__(self, request, keys):
        self.claim = AUTHORIZATION.fullmatch(request.headers["Authorization"])
        assert self.claim and self.claim["id"] == keys.access_key, "unknown key"
        assert request.headers.get("X-Amz-Security-Token") == keys.token, "wrong token"
        self.time = request.headers["X-Amz-Date"]
        signed_at = datetime.strptime(self.time, "%Y%m%dT%H%M%SZ").replace(tzinfo=timezone.utc)
        assert abs(time.time() - signed_at.timestamp()) < 60, "wrong time"

        names = self.claim["names"].split(";")
        needed = {"host", *(name for name in request.headers.names() if name.startswith("x-amz-"))}
        assert needed <= set(names), "a header is not signed"
        host = request.headers.get("Host") or request.headers[":authority"]
        headers = {name: host if name == "host" else request.headers[name] for name in names}
        self.request = AWSRequest(request.method, f"https://{host}{request.target}", headers, request.body)
        self.request.context["timestamp"] = self.time
        kind = S3SigV4Auth if self.claim["service"] == "s3" else SigV4Auth
        self.signer = kind(keys, self.claim["service"], self.claim["region"])
        self.previous = None

    def check_head(self):
        canonical = self.signer.canonical_request(self.request)
        self._check(self.claim["signature"], self.signer.string_to_sign(self.request, canonical))

    def check_next(self, signature, kind, *hashed):
        scope = self.signer.credential_scope(self.request)
        lines = [f"AWS4-HMAC-SHA256-{kind}", self.time, scope, self.previous]
        self._check(signature.decode(), "\n".join(lines + [sha256(each) for each in hashed]))

    def _check(self, signature, text):
        assert signature == self.signer.signature(text, self.request), f"wrong signature of {text}"
        self.previous = signature


def read_chunks(body, signatures, has_trailer):
    """Decodes aws-chunked. `signatures` is None for the unsigned kind."""
    stream, pieces = io.BytesIO(body), []
    while not pieces or pieces[-1]:
        size, _, signature = stream.readline().removesuffix(b"\r\n").partition(b";chunk-signature=")
        pieces.append(stream.read(int(size, 16)))
        assert not pieces[-1] or stream.read(2) == b"\r\n"
        if signatures:
            signatures.check_next(signature, "PAYLOAD", b"", pieces[-1])
    data = b"".join(pieces)
    if has_trailer:
        trailer = stream.readline()
        assert trailer == (crc64nvme if b"-crc64nvme:" in trailer else checksum)(data) + b"\r\n"
    if has_trailer and signatures:
        signature = stream.readline().removeprefix(b"x-amz-trailer-signature:").removesuffix(b"\r\n")
        signatures.check_next(signature, "TRAILER", trailer.removesuffix(b"\r\n") + b"\n")
    assert stream.read() == b"\r\n"
    return data


def verified_payload(request, keys):
    signatures = Signatures(request, keys)
    signatures.check_head()
    declared = request.headers.get("X-Amz-Content-SHA256")
    assert declared or signatures.claim["service"] != "s3", "S3 needs x-amz-content-sha256"
    if declared and declared.startswith("STREAMING-"):
        return read_chunks(request.body, signatures if declared.startswith(CHUNKS) else None,
                           declared.endswith("-TRAILER"))
    assert declared in (None, "UNSIGNED-PAYLOAD") or declared == sha256(request.body), "wrong hash"
    return request.body


def xml(name, *children, **leaves):
    inside = "".join(f"<{leaf}>{text}</{leaf}>" for leaf, text in leaves.items())
    return f"<{name}>{inside}{''.join(children)}</{name}>"


class Bucket:
    """Answers for one virtual-hosted bucket."""

    def __init__(self):
        self.keys = None
        self.objects, self.parts, self.faults = {}, {}, []

    def answer(self, request):
        try:
            payload = verified_payload(request, self.keys)
        except AssertionError as fault:
            self.faults.append(fault)
            return self.refuse(request)
        finally:
            request.body = b""  # Large uploads are not kept twice.
        key = unquote(request.path[1:])
        if "uploads" in request.query or "uploadId" in request.query:
            return self.upload_in_parts(request, key, payload)
        if request.method in ("PUT", "POST"):
            self.objects[key] = payload
            return request.reply(b"", headers=MODIFIED)
        return self.download(request, key) if key else self.list(request)

    @staticmethod
    def refuse(request):
        """As S3 does, it repeats the key's id, the signed headers and the signature."""
        claim = AUTHORIZATION.fullmatch(request.headers["Authorization"])
        echo = f"x-amz-security-token:{request.headers.get('X-Amz-Security-Token')}\n"
        request.reply(xml("Error", Code="SignatureDoesNotMatch", AWSAccessKeyId=claim and claim["id"],
                          CanonicalRequest=echo, CanonicalRequestBytes=echo.encode().hex(" "),
                          SignatureProvided=request.headers["Authorization"][-64:]), 403)

    def upload_in_parts(self, request, key, payload):
        if "uploads" in request.query:
            return request.reply(xml("InitiateMultipartUploadResult", UploadId="made+up/id="))
        if request.method == "PUT":
            self.parts[int(request.query["partNumber"][0])] = payload
            return request.reply(b"", headers=MODIFIED)
        self.objects[key] = b"".join(self.parts[number] for number in sorted(self.parts))
        return request.reply(xml("CompleteMultipartUploadResult", ETag="made-up"))

    def download(self, request, key):
        if key not in self.objects:
            return request.reply(xml("Error", Code="NoSuchKey"), 404)
        data = self.objects[key]
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range") or "")
        if not wanted:
            return request.reply(data, headers=MODIFIED)
        first, last = int(wanted[1]), int(wanted[2] or len(data) - 1)
        span = {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
        return request.reply(data[first:last + 1], 206, {**MODIFIED, **span})

    def list(self, request):
        prefix = request.query.get("prefix", [""])[0]
        entries = [xml("Contents", Key=quote(key), Size=len(data), LastModified="2030-01-02T03:04:05.000Z")
                   for key, data in sorted(self.objects.items()) if key.startswith(prefix)]
        request.reply(xml("ListBucketResult", *entries, EncodingType="url", IsTruncated="false"))


def with_bucket(origin):
    origin.bucket = Bucket()
    origin.otherwise(origin.bucket.answer)
    return origin
