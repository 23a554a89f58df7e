"""lance_commit with tokens that are renewed, and with no S3 keys of its own."""

import pickle

import pyarrow as pa
import pytest

import lance_commit

ROW = pa.table({"id": [1]})


@pytest.fixture
def signed_in(start_disk_daemon, provider, write_tokens):
    rule = {"subject": "etl", "grants": [{"role": "admin", "namespace": "$"}]}
    return start_disk_daemon(*provider.arguments, *write_tokens(rule))


def test_a_token_file_is_read_again(signed_in, provider, tmp_path, monkeypatch):
    path = tmp_path / "token"
    path.write_text(f"{provider.workload_token()}\r\n", encoding="utf-8-sig")
    table = lance_commit.connect(signed_in.url, token_file=path).create_table("t", ROW)
    copy = pickle.loads(pickle.dumps(table))
    path.write_text(provider.token(exp=1))
    with pytest.raises(lance_commit.AuthenticationError, match="expired"):
        table.append(ROW)
    path.write_text(provider.token())
    table.append(ROW)
    assert copy.count_rows() == 2

    monkeypatch.setenv("LANCE_COMMITD_BEARER_FILE", str(path))
    db = lance_commit.connect(signed_in.url)
    assert db.list_tables() == ["t"]
    for content, cause in [(b"", "one line"), (b"a\nb", "one line"), (b"\xff\xfea\0", "UTF-8")]:
        path.write_bytes(content)
        with pytest.raises(lance_commit.AuthenticationError, match=cause):
            db.list_tables()


def test_a_callback_is_asked_again_only_after_a_refusal(signed_in, provider):
    tokens = [provider.token(exp=1), provider.token(), "never asked for"]
    table = lance_commit.connect(signed_in.url, lambda: tokens.pop(0)).create_table("t", ROW)
    table.append(ROW)
    assert (table.count_rows(), tokens) == (2, ["never asked for"])
    with pytest.raises(lance_commit.AuthenticationError, match="expired"):
        lance_commit.connect(signed_in.url, lambda: provider.token(exp=1)).list_tables()


@pytest.mark.stores("s3")
def test_vended_keys_are_renewed_in_the_middle_of_the_work(start_vending, sts):
    sts.set(lifetime_s=3)
    db = lance_commit.connect(start_vending().url)
    table = db.create_table("t", pa.table({"id": range(4)}), max_rows_per_file=2)
    snapshot, copy = table.checkout_version(1), pickle.dumps(table)
    assert snapshot.to_table(filter="id = 0").num_rows == 1
    assert table.storage_options["aws_secret_access_key"].encode() not in copy

    def slowly():
        yield pa.record_batch({"id": [4]})
        sts.outlive_keys()
        yield pa.record_batch({"id": [5]})

    table.append(pa.RecordBatchReader.from_batches(ROW.schema, slowly()))
    assert snapshot.to_table()["id"].to_pylist() == [0, 1, 2, 3]
    table = pickle.loads(copy)
    table.delete("id = 0")
    table.add_columns({"twice": "id * 2"})
    table.create_scalar_index("id", "BTREE")
    table.compact()
    assert table.to_table(filter="id = 5").to_pylist() == [{"id": 5, "twice": 10}]


@pytest.mark.stores("s3")
def test_vended_keys_cover_branches_and_clones(start_vending, warehouse):
    daemon = start_vending()
    db, source = lance_commit.connect(daemon.url), daemon.table("source")
    source.create(ROW)
    source.open().shallow_clone(warehouse.uri("t.lance"), 1, warehouse.storage_options)
    daemon.client.post("/v1/table/t/branches/create", {"name": "dev"}).ok()
    for branch in (None, "dev"):
        table = db.open_table("t", branch=branch)
        table.append(ROW)
        assert table.to_table()["id"].to_pylist() == [1, 1]


@pytest.mark.stores("s3")
def test_a_users_own_keys_are_left_alone(start_vending, sts, warehouse):
    daemon = start_vending()
    sts.set(requests=[])
    db = lance_commit.connect(daemon.url, storage_options=warehouse.storage_options)
    assert db.create_table("t", ROW).to_table() == ROW
    assert sts.get("requests") == []
