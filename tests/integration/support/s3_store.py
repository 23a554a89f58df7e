"""What the tests of the S3 store share."""

import pyarrow as pa

ROWS = pa.table({"id": [1]})
NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}


def assert_commits(daemon):
    table = daemon.table()
    table.create(ROWS)
    table.append(ROWS)
    assert table.open().count_rows() == 2
