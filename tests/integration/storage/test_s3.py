"""The S3 store: reaching it, trying again, and telling why not."""

import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import proxy as faults
from support.proxy import Fault, FaultProxy
from support.s3_store import NO_KEYS, ROWS, assert_commits

pytestmark = pytest.mark.stores("s3")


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


@pytest.mark.parametrize("fault", [faults.CONFLICT, faults.ERROR, Fault(400, "RequestTimeout")])
def test_retries_are_bounded(start_daemon, env, proxy, fault):
    table = start_daemon(env=env).table()
    table.create(ROWS)
    tries = []

    def fail_the_manifest(times):
        def decide(request):
            if is_commit(request):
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
    reply.refused("unavailable" if fault.status < 500 else "outcome_unknown", 503, fault.code)
    assert len(tries) <= 9
    assert table.open().version == 2


@pytest.mark.parametrize(
    "fault", [faults.SLOW_DOWN, Fault(429, "TooManyRequests"), Fault(400, "ThrottlingException")]
)
def test_throttling_is_waited_out(start_daemon, env, proxy, fault):
    table = start_daemon(env=env).table()
    table.create(ROWS)
    refusals = iter([fault] * 8)  # all the tries that another failure gets
    proxy.decide = lambda r: next(refusals, None) if is_commit(r) else None
    assert table.append(ROWS)["version"] == 2
    assert next(refusals, None) is None


def test_throttling_ends_at_the_deadline(start_daemon, env, proxy):
    table = start_daemon("--storage-timeout", "3s", env=env).table()
    table.create(ROWS)
    tries = []
    proxy.decide = lambda r: (tries.append(r) or faults.SLOW_DOWN) if is_commit(r) else None
    table.commit("append", files=[table.write_file(ROWS)]).refused("outcome_unknown", 503, "busy")
    assert len(tries) < 15
    assert table.open().version == 1


def is_commit(request):
    return request.method == "PUT" and request.target.endswith(".manifest")
