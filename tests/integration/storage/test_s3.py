"""The S3 store: reaching it, signing in, and telling why not."""

import datetime
import http.server
import json
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs

import pyarrow as pa
import pytest

from support import proxy as faults
from support.daemon import wait_until
from support.proxy import Fault, FaultProxy

pytestmark = pytest.mark.stores("s3")

ROWS = pa.table({"id": [1]})
NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}


@pytest.fixture
def proxy(s3):
    with FaultProxy(s3.endpoint) as running:
        yield running


@pytest.fixture
def minio(s3):
    if s3.kind != "minio":
        pytest.skip("only MinIO checks signatures and knows virtual hosts")


@pytest.fixture
def env(s3, proxy, tmp_path):
    return s3.through(proxy.endpoint).env | {"HOME": str(tmp_path)}


@pytest.fixture
def refusal(cli, warehouse, env):
    """Starts a daemon that must not come up, and gives the one line that says why."""

    def run(*args, location=None, **variables):
        arguments = ["--warehouse", location or warehouse.location, "--listen", "127.0.0.1:0"]
        result = cli("serve", *arguments, "--storage-timeout", "8s", *args, env=env | variables)
        assert result.returncode != 0
        assert len(result.stderr.splitlines()) == 1, result.stderr
        assert env["AWS_SECRET_ACCESS_KEY"] not in result.stderr
        return result.stderr

    return run


def assert_commits(daemon):
    table = daemon.table()
    table.create(ROWS)
    table.append(ROWS)
    assert table.open().count_rows() == 2


def test_store_contract(binary, s3, warehouse):
    env = s3.env | {"STORE_TEST_WAREHOUSE": warehouse.location}
    result = subprocess.run(
        [binary.parent / "store_test"], env=env, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_start_up_names_the_cause(refusal, minio):
    assert "bucket does not exist" in refusal(location="s3://absent/lake")
    assert "expected s3://bucket/prefix" in refusal(location="s3:///lake")
    assert "region is wrong" in refusal(AWS_REGION="eu-west-3")
    assert "does not know the access key id" in refusal(AWS_ACCESS_KEY_ID="nobody")
    assert "secret access key is wrong" in refusal(AWS_SECRET_ACCESS_KEY="mistyped")
    assert "secret access key is missing" in refusal(AWS_SECRET_ACCESS_KEY="")
    assert "AWS_ACCESS_KEY_ID" in refusal(**NO_KEYS)
    assert "neither AWS profile file" in refusal(AWS_PROFILE="absent")
    assert "path or virtual" in refusal("--s3-addressing", "host")


def test_start_up_shows_no_secret(refusal, proxy, minio):
    assert "hush" not in refusal(AWS_SESSION_TOKEN="hush")
    assert "hush" not in refusal(AWS_ENDPOINT_URL=proxy.endpoint.replace("//", "//me:hush@"))


@pytest.mark.parametrize(
    ("method", "fault", "cause"),
    [
        ("GET", Fault(403, "RequestTimeTooSkewed"), "clock"),
        ("GET", Fault(301, "PermanentRedirect"), "region or the endpoint"),
        ("GET", Fault(200), "check the endpoint"),
        ("PUT", Fault(200, lands=True), "does not honour create-if-absent"),
        ("PUT", Fault(501, "NotImplemented"), "create-if-absent"),
    ],
)
def test_start_up_refuses_a_store_that_misbehaves(refusal, proxy, warehouse, method, fault, cause):
    proxy.decide = lambda request: fault if request.method == method else None
    assert cause in refusal()
    assert warehouse.list() == []


def test_virtual_hosts(start_daemon, env, proxy, s3, minio):
    requests = proxy.record()
    env["AWS_ENDPOINT_URL"] = f"http://localhost:{proxy.port}"
    assert_commits(start_daemon("--s3-addressing", "virtual", env=env))
    assert all(f"host:{s3.bucket}.localhost" in request.head.lower() for request in requests)


def test_tls_is_verified(start_daemon, refusal, env, s3, tmp_path):
    certificate, key = str(tmp_path / "certificate.pem"), str(tmp_path / "key.pem")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=s3"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-out", certificate, "-keyout", key], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with FaultProxy(s3.endpoint, tls=context) as secure:
        assert "certificate" in refusal(AWS_ENDPOINT_URL=secure.endpoint, AWS_CA_BUNDLE="")
        other_name = f"https://localhost:{secure.port}"
        assert "certificate" in refusal("--s3-ca-file", certificate, AWS_ENDPOINT_URL=other_name)
        env["AWS_ENDPOINT_URL"] = secure.endpoint
        daemon = start_daemon("--s3-ca-file", certificate, env=env)
        assert_commits(daemon)
        daemon.stop()


def test_a_batch_runs_in_parallel_on_connections_that_are_kept(start_daemon, s3, env, proxy):
    daemon = start_daemon(env=env)
    table = daemon.table()
    table.create(ROWS)
    content = table.warehouse.read(f"{table.path}/data/{table.write_file(ROWS)}")
    names = [f"copy-{i}.lance" for i in range(200)]
    for name in names:
        table.warehouse.write(f"{table.path}/data/{name}", content)

    def check_all_footers():
        """No footer is delivered until all have been asked for."""
        asked, all_asked = set(), threading.Event()

        def decide(request):
            if "/data/copy-" not in request.target:
                return None
            asked.add(request.target)
            if len(asked) == len(names):
                all_asked.set()
            return Fault(gate=all_asked, passes=True)

        proxy.decide = decide
        table.commit("append", files=names, dry_run=True).ok()

    check_all_footers()
    opened = proxy.connections
    check_all_footers()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: table.snapshot(), range(40)))
    if s3.kind == "minio":  # moto closes every connection
        assert proxy.connections - opened < 20


@pytest.mark.parametrize("fault", [faults.CONFLICT, faults.ERROR, faults.SLOW_DOWN])
def test_retries_are_bounded(start_daemon, env, proxy, fault):
    table = start_daemon(env=env).table()
    table.create(ROWS)
    tries = []

    def fail_the_manifest(times):
        def decide(request):
            if request.method == "PUT" and request.target.endswith(".manifest"):
                tries.append(request)
                return fault if len(tries) <= times else None
            return None

        tries.clear()
        proxy.decide = decide

    fail_the_manifest(3)
    assert table.append(ROWS)["version"] == 2
    assert len(tries) == 4
    fail_the_manifest(1000)
    reply = table.commit("append", files=[table.write_file(ROWS)])
    reply.refused("unavailable" if fault.status == 409 else "outcome_unknown", 503, fault.code)
    assert len(tries) <= 9
    assert table.open().version == 2


class Issuer(http.server.ThreadingHTTPServer):
    """STS, a container's credential service and instance metadata, in one."""

    def __init__(self, s3):
        super().__init__(("127.0.0.1", 0), IssuerHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.keys = {"AccessKeyId": s3.access_key, "SecretAccessKey": s3.secret_key}
        self.lifetime_s = 3600
        self.asked = []
        self.broken = False

    def issue(self):
        expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=self.lifetime_s)
        return self.keys | {"Expiration": expiry.strftime("%Y-%m-%dT%H:%M:%S.%fZ")}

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
        self.send_response(403 if answer is None or self.server.broken else 200)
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


def test_a_session_token_is_signed_and_accepted(start_daemon, env, s3, minio):
    query = "Action=AssumeRole&Version=2011-06-15"
    command = ["curl", "-sS", "--aws-sigv4", f"aws:amz:{s3.region}:sts", "-d", query, s3.endpoint]
    reply = subprocess.check_output([*command, "-u", f"{s3.access_key}:{s3.secret_key}"], text=True)
    for name, variable in [
        ("AccessKeyId", "AWS_ACCESS_KEY_ID"),
        ("SecretAccessKey", "AWS_SECRET_ACCESS_KEY"),
        ("SessionToken", "AWS_SESSION_TOKEN"),
    ]:
        env[variable] = reply.split(f"<{name}>")[1].split("<")[0]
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
