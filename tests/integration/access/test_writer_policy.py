"""With deploy/s3-writer-policy.json a writer can commit through the daemon, and not around it."""

import json

import boto3
import botocore.exceptions
import lance
import lance_namespace
import pyarrow as pa
import pytest

from support.daemon import REPOSITORY
from support.mem_wal import write_through_mem_wal

ROW = pa.table({"id": [1]})


@pytest.mark.stores("s3")
def test_a_writer_can_commit_only_through_the_daemon(daemon, s3):
    if s3.kind != "minio":
        pytest.skip("only MinIO enforces policies")
    warehouse, table = daemon.warehouse, daemon.table()
    policy = (REPOSITORY / "deploy/s3-writer-policy.json").read_text()
    policy = policy.replace("BUCKET", warehouse.bucket).replace("PREFIX", warehouse.prefix)
    place = {"endpoint_url": s3.endpoint, "region_name": s3.region}
    root = {"aws_access_key_id": s3.access_key, "aws_secret_access_key": s3.secret_key}
    granted = boto3.client("sts", **place, **root).assume_role(
        RoleArn="arn:aws:iam::000000000000:role/writer",
        RoleSessionName="writer",
        Policy=json.dumps(json.loads(policy), separators=(",", ":")),
    )["Credentials"]
    keys = {
        "aws_access_key_id": granted["AccessKeyId"],
        "aws_secret_access_key": granted["SecretAccessKey"],
        "aws_session_token": granted["SessionToken"],
    }
    options = table.storage_options = s3.storage_options | keys

    table.create(ROW)
    table.append(ROW)
    namespace = lance_namespace.connect("rest", {"uri": daemon.url})
    managed = {"namespace_client": namespace, "table_id": [table.id], "storage_options": options}
    lance.write_dataset(ROW, mode="append", **managed)
    lance.dataset(**managed).delete("_rowaddr = 0")
    assert (table.open().version, len(table.rows())) == (4, 2)

    dataset = lance.dataset(**managed)
    dataset.tags.create("a", 1)
    dataset.tags.delete("a")
    dataset.create_branch("dev").insert(ROW)
    dataset.branches.delete("dev")
    assert not any(path.startswith(("_refs", "tree")) for path in table.objects())
    write_through_mem_wal(namespace, warehouse, f"{table.id}wal", storage_options=options)

    with pytest.raises(OSError, match=r"AccessDenied|403"):
        table.write_dataset(ROW, mode="append")
    daemon.client.put(table.route("policy"), {"evolution": "frozen"}).ok()
    writer = boto3.client("s3", **place, **keys)
    manifest = next(path for path in warehouse.list(table.path) if path.endswith(".manifest"))
    record = warehouse.list("_catalog/policies")[0]
    for call, path in [
        (writer.put_object, manifest),
        (writer.put_object, f"{table.path}/tree/branch/_versions/9.manifest"),
        (writer.put_object, f"{table.path}/_field_assignments/roots/0/root"),
        (writer.put_object, record),
        (writer.get_object, record),
        (writer.delete_object, manifest),
        (writer.delete_object, warehouse.list(f"{table.path}/data")[0]),
    ]:
        with pytest.raises(botocore.exceptions.ClientError, match="AccessDenied"):
            call(Bucket=warehouse.bucket, Key=warehouse.key(path))
    assert (table.version, len(table.rows())) == (4, 2)
