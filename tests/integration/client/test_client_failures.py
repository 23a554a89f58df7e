"""Lost requests and replies, restarts, tokens and policies."""

import pickle
import subprocess
import threading

import pyarrow as pa
import pytest

import lance_commit
from support import proxy
from support.layouts import ids
from support.minio import free_port

pytestmark = pytest.mark.stores("disk")


@pytest.fixture
def faulty(daemon):
    with proxy.FaultProxy(daemon.url) as running:
        yield running


def fail(faulty, ending, faults):
    """Applies the faults, in turn, to the requests whose target has that ending."""
    faults, seen = iter(faults), []

    def decide(request):
        if not request.target.endswith(ending):
            return None
        seen.append(request)
        return next(faults, None)

    faulty.decide = decide
    return seen


def test_a_lost_reply_does_not_commit_twice(create, faulty):
    name = create({"id": [0]}).name
    table = lance_commit.connect(faulty.endpoint).open_table(name)
    faults = [proxy.DROP_REQUEST, proxy.DROP_REPLY, proxy.Fault(502, lands=True), proxy.SLOW_DOWN]
    seen = fail(faulty, "/commit", faults)
    assert table.append({"id": [1]}).version == 2
    assert len(seen) == 5
    fail(faulty, "/commit", faults)
    assert table.update({"id": "id + 10"}, "id = 1").version == 3
    fail(faulty, "limit=0", faults)
    assert ids(table) == [0, 11]


def test_files_stay_when_the_outcome_is_unknown(create, faulty):
    direct = create({"id": [0]})
    table = lance_commit.connect(faulty.endpoint, retry_timeout=0).open_table(direct.name)
    fail(faulty, "/commit", [proxy.DROP_REPLY])
    with pytest.raises(lance_commit.OutcomeUnknownError, match="may or may not"):
        table.append({"id": [1]})
    assert ids(direct) == [0, 1]
    fail(faulty, "dry_run=true", [proxy.DROP_REPLY])
    with pytest.raises(lance_commit.UnavailableError, match="no answer"):
        table.append({"id": [2]})


def test_a_repeated_append_is_one_request_and_is_not_redone_when_in_doubt(create, faulty):
    direct = create({"id": [0]})
    table = lance_commit.connect(faulty.endpoint, retry_timeout=0).open_table(direct.name)
    table.append({"id": [1]})
    seen = fail(faulty, "", [])
    for data in ({"id": [2]}, [{"id": 3}], pa.table({"id": [4]})):
        direct.delete("id = 0")
        table.append(data)
    assert [request.target.rpartition("/")[2] for request in seen] == ["commit"] * 3
    fail(faulty, "/commit", [proxy.DROP_REPLY])
    with pytest.raises(lance_commit.OutcomeUnknownError):
        table.append({"id": [5]})
    assert ids(direct) == [1, 2, 3, 4, 5]


def test_a_change_without_a_key_is_not_repeated(create, faulty):
    name = create({"id": [0]}).name
    seen = fail(faulty, "/drop", [proxy.DROP_REPLY])
    with pytest.raises(lance_commit.OutcomeUnknownError):
        lance_commit.connect(faulty.endpoint).drop_table(name)
    assert len(seen) == 1


def test_a_write_waits_for_a_restart(start_daemon, before_commit):
    daemon = start_daemon()
    table = lance_commit.connect(daemon.url).create_table("t", {"id": [0]})
    restart = threading.Timer(0.2, daemon.start)
    before_commit(lambda: (daemon.kill(), restart.start()))
    table.append({"id": [1]})
    restart.join()
    assert ids(table) == [0, 1]


def test_files_go_when_the_daemon_never_got_the_commit(start_daemon, before_commit, warehouse):
    daemon = start_daemon()
    table = lance_commit.connect(daemon.url, retry_timeout=0).create_table("t", {"id": [0]})
    before = warehouse.list("t.lance")
    before_commit(daemon.kill)
    with pytest.raises(lance_commit.UnavailableError, match="cannot reach"):
        table.append({"id": [1]})
    assert warehouse.list("t.lance") == before


def test_a_wrong_url_fails_at_once():
    with pytest.raises(lance_commit.UnavailableError, match="cannot reach"):
        lance_commit.connect(f"http://127.0.0.1:{free_port()}")
    with pytest.raises(lance_commit.InvalidInputError, match="expected a URL"):
        lance_commit.connect("/data/warehouse")


def test_policy_refusals_and_warnings(create, daemon):
    table = create({"id": [0], "a": [1]})
    policy = f"/v1/table/{table.name}/policy"
    daemon.client.put(policy, {"evolution": "keep_readers", "require_input_schema": True}).ok()
    with pytest.raises(lance_commit.PolicyViolationError, match="keep_readers") as refusal:
        table.drop_columns(["a"])
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert (str(copy), copy.violations) == (str(refusal.value), refusal.value.violations)
    assert len(copy.violations) == 1

    # Every write declares its input.
    table.append({"id": [1]})
    table.update({"a": "2"})
    table.update_columns({"id": [1], "a": [3]}, "id")
    table.merge_insert("id").when_not_matched_insert_all().execute({"id": [2]})
    table.compact()

    daemon.client.put(policy, {"evolution": "keep_readers", "mode": "warn"}).ok()
    with pytest.warns(lance_commit.PolicyWarning, match='"a"'):
        table.drop_columns(["a"])
    assert table.to_table().to_pydict() == {"id": [0, 1, 2]}


def test_tokens_over_tls(start_daemon, cli, program, tmp_path):
    certificate, key, tokens = (str(tmp_path / name) for name in ("cert", "key", "tokens"))
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([program("openssl"), *request.split(), *files], check=True, capture_output=True)
    admin, reader = (
        cli("token", "create", role, "--token-file", tokens, "--grant", role).stdout.strip()
        for role in ("admin", "read")
    )
    url = start_daemon(
        "--token-file", tokens, "--tls-certificate", certificate, "--tls-key", key
    ).url

    table = lance_commit.connect(url, admin, ca_file=certificate).create_table("t", {"id": [0]})
    assert next(table.history())["caller"] == "admin"
    read_only = lance_commit.connect(url, token=reader, ca_file=certificate).open_table("t")
    assert ids(read_only) == [0]
    with pytest.raises(lance_commit.PermissionDeniedError):
        read_only.append({"id": [1]})
    with pytest.raises(lance_commit.AuthenticationError):
        lance_commit.connect(url, "wrong", ca_file=certificate).open_table("t")
    with pytest.raises(lance_commit.UnavailableError, match="certificate"):
        lance_commit.connect(url, admin)
