"""Buckets that demand more than plain requests, and stores that list in other orders."""

import base64
import hashlib
import json
import random
import re
import subprocess
from urllib.parse import quote

import lance
import lance_namespace
import pytest

from support.minio import KMS_KEY
from support.proxy import Fault
from support.reordering import by_hash, by_names, reordered
from support.s3_store import ROWS, assert_commits
from support.table import schema_json
from support.warehouse import S3Warehouse

pytestmark = pytest.mark.stores("s3")


def header(request, name):
    found = re.search(rf"\r\n{name}: *(.*)\r", request.head, re.IGNORECASE)
    return found and found[1]


def append_with_stock_lance(daemon, s3):
    """It brings only keys, and has to learn the rest from the daemon."""
    table = daemon.table()
    table.create(ROWS)
    lance.write_dataset(
        ROWS,
        mode="append",
        namespace_client=lance_namespace.connect("rest", {"uri": daemon.url}),
        table_id=[table.id],
        storage_options={k: v for k, v in s3.storage_options.items() if "access_key" in k},
    )
    assert table.open().count_rows() == 2
    return table


def test_a_bucket_that_demands_kms(start_daemon, refusal, env, proxy, s3, minio):
    def decide(request):
        key = header(request, "x-amz-server-side-encryption-aws-kms-key-id")
        return Fault(403, "AccessDenied") if request.method == "PUT" and key != KMS_KEY else None

    proxy.decide = decide
    assert "AWS_SERVER_SIDE_ENCRYPTION" in refusal()
    assert "expected AES256, aws:kms" in refusal(AWS_SERVER_SIDE_ENCRYPTION="kms")
    env |= {"AWS_SERVER_SIDE_ENCRYPTION": "aws:kms", "AWS_SSE_KMS_KEY_ID": KMS_KEY}
    table = append_with_stock_lance(start_daemon(env=env), s3)
    warehouse = table.warehouse
    for path in warehouse.list(f"{table.path}/_versions"):
        stored = warehouse.s3.head_object(Bucket=warehouse.bucket, Key=warehouse.key(path))
        assert stored["ServerSideEncryption"] == "aws:kms"


def test_a_customers_key_is_sent_and_never_shown(start_daemon, refusal, env, proxy):
    key = bytes(range(32))
    text, digest = (base64.b64encode(each).decode() for each in (key, hashlib.md5(key).digest()))
    env["AWS_SERVER_SIDE_ENCRYPTION"] = "sse-c"
    assert "32 bytes" in refusal(AWS_SSE_CUSTOMER_KEY_BASE64="c2hvcnQ=")
    requests = proxy.record()
    assert text not in refusal(AWS_SSE_CUSTOMER_KEY_BASE64=text)  # S3 wants TLS for it
    put = next(request for request in requests if request.method == "PUT")
    assert header(put, "x-amz-server-side-encryption-customer-key") == text
    assert header(put, "x-amz-server-side-encryption-customer-key-md5") == digest


def test_a_bucket_with_object_lock_gets_checksums_unasked(start_daemon, env, proxy, s3, minio):
    refused = []

    def decide(request):
        if request.method == "PUT" and not header(request, "x-amz-checksum-sha256"):
            refused.append(request)
            return Fault(400, "InvalidRequest")
        return None

    proxy.decide = decide
    append_with_stock_lance(start_daemon(env=env), s3)
    assert len(refused) == 1
    assert_commits(start_daemon(env=env | {"AWS_CHECKSUM_ALGORITHM": "sha256"}))
    assert len(refused) == 1


def test_a_bucket_whose_requester_pays(start_daemon, refusal, env, proxy, s3):
    proxy.decide = lambda request: (
        None
        if header(request, "x-amz-request-payer") == "requester"
        else Fault(403, "AccessDenied")
    )
    assert "AWS_REQUEST_PAYER" in refusal()
    append_with_stock_lance(start_daemon(env=env | {"AWS_REQUEST_PAYER": "true"}), s3)


def test_a_403_for_a_missing_object_names_the_permission(refusal, proxy, warehouse):
    written = set()

    def decide(request):
        if request.method == "PUT":
            written.add(request.target)
        reads = request.method in ("GET", "HEAD") and "list-type" not in request.target
        return Fault(403, "AccessDenied") if reads and request.target not in written else None

    proxy.decide = decide
    assert "403, not 404, for an object that is missing; allow s3:ListBucket" in refusal()
    assert warehouse.list() == []


def test_keys_that_reach_only_the_tables_serve_a_root_and_a_reader(
    start_daemon, cli, env, proxy, s3
):
    root = S3Warehouse(s3)
    proxy.decide = lambda request: (
        Fault(403, "AccessDenied") if root.key(".commitd-probe-") in request.target else None
    )
    daemon = start_daemon("--allow-root", root.location, env=env)
    daemon.client.post("/v1/table/t/declare", {"location": root.uri("t.lance")}).ok()
    daemon.table("t").commit("create", schema=schema_json(ROWS.schema)).ok()
    assert "403, not 404" in daemon.log()
    daemon.stop()
    verified = cli("verify", root.location, env=env)
    assert verified.returncode == 0, verified.stderr


def test_a_directory_bucket_is_refused_by_name(refusal, proxy):
    requests = proxy.record()
    assert "S3 Express" in refusal(location="s3://lake--use1-az4--x-s3/prod")
    assert requests == []


def test_a_store_whose_listings_lag_is_refused(refusal, s3, warehouse):
    with reordered(s3, warehouse, str, hides=lambda key: key.endswith("/d")) as lagging:
        assert "leave out objects" in refusal(AWS_ENDPOINT_URL=lagging.env["AWS_ENDPOINT_URL"])
    assert warehouse.list() == []


@pytest.mark.parametrize("order", [by_names, by_hash])
def test_the_store_contract_holds_in_any_order(binary, s3, warehouse, order):
    with reordered(s3, warehouse, order) as store:
        env = store.env | {"STORE_TEST_WAREHOUSE": warehouse.location, "CK_TIMEOUT_MULTIPLIER": "9"}
        done = subprocess.run(
            [binary.parent / "store_test"], env=env, capture_output=True, text=True, check=False
        )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("order", [by_names, by_hash])
def test_no_table_or_version_is_missed_in_any_order(start_daemon, cli, s3, warehouse, order):
    chance = random.Random(22)
    names = {"a" + "".join(chance.choices("a-. é", k=chance.randrange(4))) + "z" for _ in range(12)}
    names |= {"a-", "a.a", "a a"}
    # More than the catalog's page, all of which a file system lists after the namespace "a".
    names |= {f"a-{number}" for number in range(64)}
    plain = start_daemon()
    plain.table("a").commit("create", schema=schema_json(ROWS.schema)).ok()
    [manifest] = warehouse.list("a.lance/_versions")
    content = warehouse.read(manifest)
    for name in names:
        warehouse.write(name + manifest.removeprefix("a"), content)
    names.add("a")
    plain.client.post("/v1/namespace/a/create", {}).ok()
    plain.table("t", "a").create(ROWS)
    for number in range(20):
        plain.table("a").commit("update_config", config={"n": str(number)}).ok()

    with reordered(s3, warehouse, order) as store:
        daemon = start_daemon(env=store.env)
        assert ("no order" in daemon.log()) == (order is by_hash)
        for limit in (13, 64):
            listed, token = [], ""
            while token is not None:
                query = f"limit={limit}&page_token={token}"
                page = daemon.client.get(f"/v1/namespace/$/table/list?{query}").ok()
                listed += page["tables"]
                token = page.get("page_token") and quote(page["page_token"])
            assert sorted(listed) == sorted(names)
        store.listed.clear()
        assert daemon.table("a").commit("update_config", config={"n": "last"}).ok()["version"] == 22
        daemon.stop()
        if order is by_names:  # finding the head stays one short page
            assert next(size for prefix, size in store.listed if "_versions" in prefix) < 21

        # A command that only reads cannot probe.
        view = cli("view", f"{warehouse.location}/a.lance", env=store.env)
        assert json.loads(view.stdout)["version"] == 22, view.stderr
