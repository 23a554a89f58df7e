"""Moving from Lance's DynamoDB commit store, as docs/migrating.md says. moto plays DynamoDB."""

import boto3
import lance
import pyarrow as pa
import pytest
from moto.server import ThreadedMotoServer

from support.daemon import Daemon
from support.minio import s3_server
from support.warehouse import S3Warehouse


@pytest.fixture
def warehouse():
    with s3_server() as server:
        yield S3Warehouse(server)


@pytest.fixture
def dynamodb(warehouse, monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    for name, value in (warehouse.env | {"DYNAMODB_ENDPOINT": endpoint}).items():
        monkeypatch.setenv(name, value)
    client = boto3.client("dynamodb", endpoint_url=endpoint, region_name="us-east-1")
    keys = [("base_uri", "S", "HASH"), ("version", "N", "RANGE")]
    client.create_table(
        TableName="commits",
        KeySchema=[{"AttributeName": name, "KeyType": role} for name, _, role in keys],
        AttributeDefinitions=[{"AttributeName": n, "AttributeType": kind} for n, kind, _ in keys],
        BillingMode="PAY_PER_REQUEST",
    )
    yield client
    server.stop()


def test_moving_from_dynamodb(warehouse, dynamodb):
    uri = warehouse.uri("t.lance").replace("s3:", "s3+ddb:") + "?ddbTableName=commits"
    options = {"storage_options": warehouse.storage_options}
    lance.write_dataset(pa.table({"id": [1]}), uri, **options)
    lance.write_dataset(pa.table({"id": [2]}), uri, mode="append", **options)

    # What a writer leaves that dies once DynamoDB has its version: the manifest is still staged.
    item = max(dynamodb.scan(TableName="commits")["Items"], key=lambda each: each["version"]["N"])
    manifest = item["path"]["S"].removeprefix(f"{warehouse.prefix}/")
    suffix = "-7f3c1a52-9d0e-4b7a-8c11-2e5f6a7b8c9d"
    warehouse.write(manifest + suffix, warehouse.read(manifest))
    warehouse.s3.delete_object(Bucket=warehouse.bucket, Key=item["path"]["S"])
    dynamodb.put_item(TableName="commits", Item=item | {"path": {"S": item["path"]["S"] + suffix}})

    with Daemon(warehouse) as daemon:
        table = daemon.table("t")
        assert table.version == 1
        assert lance.dataset(uri, **options).version == 2
        assert table.version == 2
        table.append({"id": [3]})
        assert [row["id"] for row in table.rows("id")] == [1, 2, 3]
    assert lance.dataset(uri, **options).version == 2, "DynamoDB does not learn of later versions"
