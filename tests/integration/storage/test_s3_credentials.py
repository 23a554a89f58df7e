"""Where the daemon finds its own keys for S3, and how it renews them."""

import datetime
import http.server
import json
import subprocess
import threading
import time
from urllib.parse import parse_qs

import pytest

from support.daemon import wait_until
from support.proxy import Fault
from support.s3_store import NO_KEYS, ROWS, assert_commits

pytestmark = pytest.mark.stores("s3")


class Issuer(http.server.ThreadingHTTPServer):
    """STS, a container's credential service and instance metadata, in one."""

    def __init__(self, s3):
        super().__init__(("127.0.0.1", 0), IssuerHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.keys = {"AccessKeyId": s3.access_key, "SecretAccessKey": s3.secret_key}
        self.lifetime_s = 3600
        self.asked = []
        self.broken = False
        self.failures = []  # statuses for the next requests
        self.zone = datetime.UTC
        self.answered = 0
        self.may_answer = threading.Event()
        self.may_answer.set()

    def issue(self):
        expiry = datetime.datetime.now(self.zone) + datetime.timedelta(seconds=self.lifetime_s)
        return self.keys | {"Expiration": expiry.isoformat().replace("+00:00", "Z")}

    def answer(self, method, path, headers, body):
        roles = "/latest/meta-data/iam/security-credentials/"
        has_session = headers["x-aws-ec2-metadata-token"] == "session"
        form = parse_qs(body)
        if form.get("WebIdentityToken") == ["a+b/c="] and form["RoleArn"] == ["arn:aws:iam::1:r"]:
            members = "".join(f"<{name}>{value}</{name}>" for name, value in self.issue().items())
            result = "AssumeRoleWithWebIdentityResult"
            return f"<R><{result}><Credentials>{members}</Credentials></{result}></R>"
        if (method, path) == ("PUT", "/latest/api/token"):
            return "session"
        if path == roles and has_session:
            return "writer\n"
        if (path == f"{roles}writer" and has_session) or headers["authorization"] == "a+b/c=":
            return json.dumps(self.issue())
        return None


class IssuerHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0)).decode()
        self.server.asked.append(self.path)
        answer = self.server.answer(self.command, self.path, self.headers, body)
        self.server.may_answer.wait(60)
        self.server.answered += 1
        status = 403 if answer is None or self.server.broken else 200
        self.send_response(self.server.failures.pop() if self.server.failures else status)
        self.end_headers()
        self.wfile.write((answer or "").encode())

    do_PUT = do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def issuer(s3):
    with Issuer(s3) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def sources(issuer, tmp_path):
    token = tmp_path / "token"
    token.write_text("a+b/c=\n")
    return {
        "web identity": {
            "AWS_WEB_IDENTITY_TOKEN_FILE": str(token),
            "AWS_ROLE_ARN": "arn:aws:iam::1:r",
            "AWS_ENDPOINT_URL_STS": issuer.url,
        },
        "container": {
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{issuer.url}/keys",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(token),
        },
        "instance": {
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": issuer.url,
            "AWS_EC2_METADATA_DISABLED": "false",
            "LANCE_COMMITD_S3_INSTANCE_METADATA": "true",
        },
    }


@pytest.mark.parametrize("source", ["web identity", "container", "instance"])
def test_credentials_are_fetched_once(start_daemon, env, issuer, sources, source):
    daemon = start_daemon(env=env | NO_KEYS | sources[source])
    assert_commits(daemon)
    assert len(issuer.asked) == (3 if source == "instance" else 1)
    assert issuer.keys["SecretAccessKey"] not in daemon.log() + json.dumps(
        daemon.table().create(ROWS)
    )


def test_instance_metadata_is_not_asked_unbidden(refusal, issuer, sources):
    variables = NO_KEYS | sources["instance"]
    assert "forbids" in refusal(**variables | {"AWS_EC2_METADATA_DISABLED": "true"})
    del variables["LANCE_COMMITD_S3_INSTANCE_METADATA"]
    assert "--s3-instance-metadata" in refusal(**variables)
    assert issuer.asked == []


def test_credentials_are_renewed_before_they_expire(start_daemon, env, issuer, sources):
    issuer.lifetime_s = 4
    daemon = start_daemon(env=env | NO_KEYS | sources["container"])
    issuer.broken = True
    while len(issuer.asked) == 1:  # the renewal that fails does no harm while the old keys last
        daemon.client.get("/readyz").ok()
        time.sleep(0.05)
    wait_until(lambda: daemon.client.get("/readyz").status == 503, "the keys expire")
    assert "credential service answered 403" in daemon.log()
    issuer.broken = False
    wait_until(lambda: daemon.client.get("/readyz").status == 200, "the keys are renewed")


def assume_role(s3):
    query = "Action=AssumeRole&Version=2011-06-15"
    command = ["curl", "-sS", "--aws-sigv4", f"aws:amz:{s3.region}:sts", "-d", query, s3.endpoint]
    reply = subprocess.check_output([*command, "-u", f"{s3.access_key}:{s3.secret_key}"], text=True)
    names = ["AccessKeyId", "SecretAccessKey", "SessionToken"]
    return {name: reply.split(f"<{name}>")[1].split("<")[0] for name in names}


def test_a_session_token_is_signed_and_accepted(start_daemon, env, s3, minio):
    keys = assume_role(s3)
    for name, variable in [
        ("AccessKeyId", "AWS_ACCESS_KEY_ID"),
        ("SecretAccessKey", "AWS_SECRET_ACCESS_KEY"),
        ("SessionToken", "AWS_SESSION_TOKEN"),
    ]:
        env[variable] = keys[name]
    assert_commits(start_daemon(env=env))


def test_profile_files(start_daemon, refusal, env, s3, tmp_path):
    folder = tmp_path / ".aws"
    folder.mkdir()
    (folder / "credentials").write_bytes(
        f"[default]\r\naws_access_key_id = other\r\n[ lake ]\r\n; aws_session_token = old\r\n"
        f"aws_access_key_id={s3.access_key}\r\naws_secret_access_key = {s3.secret_key}".encode()
    )
    (folder / "config").write_text(
        f"[profile lake]\nregion = {s3.region}\ns3 =\n  region = nested\n"
        "[profile chained]\nrole_arn = arn:aws:iam::1:r\nsource_profile = lake\n"
    )
    assert_commits(start_daemon(env=env | NO_KEYS | {"AWS_PROFILE": "lake", "AWS_REGION": ""}))
    assert "role_arn, which is not supported" in refusal(**NO_KEYS, AWS_PROFILE="chained")


def test_a_profile_file_in_utf16_is_named(refusal, tmp_path):
    (tmp_path / "keys").write_text("[default]\naws_access_key_id = a\n", encoding="utf-16")
    assert "UTF-16" in refusal(**NO_KEYS, AWS_SHARED_CREDENTIALS_FILE=str(tmp_path / "keys"))


@pytest.mark.parametrize("source", ["web identity", "container"])
def test_a_fetch_is_tried_again(start_daemon, env, issuer, sources, source):
    issuer.failures = [503, 429, 500]
    assert_commits(start_daemon(env=env | NO_KEYS | sources[source]))
    assert len(issuer.asked) == 4


@pytest.mark.parametrize("hours", [-8, 5.5])
def test_an_idle_daemon_renews_on_time(start_daemon, env, issuer, sources, hours):
    issuer.lifetime_s, issuer.zone = 2, datetime.timezone(datetime.timedelta(hours=hours))
    start_daemon(env=env | NO_KEYS | sources["container"])
    wait_until(lambda: len(issuer.asked) >= 3, "the keys have been renewed twice", 20)


def test_a_request_does_not_wait_for_a_renewal(start_daemon, env, proxy, issuer, sources):
    daemon = start_daemon(env=env | NO_KEYS | sources["container"])
    issuer.may_answer.clear()
    proxy.decide = lambda _: Fault(403, "AccessDenied")  # which makes it look for newer keys
    assert daemon.client.get("/readyz").status == 503
    proxy.record()
    wait_until(lambda: len(issuer.asked) == 2, "a renewal is under way")
    assert_commits(daemon)
    assert issuer.answered == 1
    issuer.may_answer.set()


@pytest.mark.parametrize("method", ["GET", "HEAD", "PUT"])
def test_keys_that_expire_early_are_replaced(
    start_daemon, env, proxy, issuer, sources, s3, minio, method
):
    table = start_daemon(env=env | NO_KEYS | sources["container"]).table()
    table.create(ROWS)
    fresh = assume_role(s3)
    issuer.keys = fresh | {"Token": fresh["SessionToken"]}
    old = f"Credential={s3.access_key}/"
    proxy.decide = lambda r: (
        Fault(400, "ExpiredToken") if r.method == method and old in r.head else None
    )
    assert table.append(ROWS)["version"] == 2
    assert len(issuer.asked) == 2
