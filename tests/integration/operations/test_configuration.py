"""Values in serve.conf as people type them."""

import pytest

from support.daemon import Daemon


def configure(folder, value):
    (folder / "serve.conf").write_text(f"warehouse = {value}\nmax-queue = 5\t# a few\n")
    return ["--config", folder / "serve.conf"]


@pytest.mark.parametrize(
    ("value", "made"),
    [
        ("{}/prod # production", "prod"),
        ('"{}/prod"  # the "real" one', "prod"),
        ("'{}/prod'", "prod"),
        ('"{}/prod # 2"', "prod # 2"),
        ("{}/prod#2", "prod#2"),
        ("~/lake", "lake"),
        ("{}/lake\rlog-level = warn", "lake"),
        ("file://{}/lake", "lake"),
    ],
)
def test_a_warehouse_is_read_as_meant(tmp_path, value, made):
    with Daemon(None, *configure(tmp_path, value.format(tmp_path)), env={"HOME": str(tmp_path)}):
        assert {path.name for path in tmp_path.iterdir()} == {"serve.conf", made}


@pytest.mark.parametrize(
    ("value", "says"),
    [
        *[(uri, "s3://bucket/prefix") for uri in ("s3:/b", "s3:b", "s3//b", "S3://b", "gs://b")],
        ("~nobody/lake", "home directory"),
        ("$HOME/lake", "variables are not expanded"),
        ('"lake', "no closing quote"),
        ("\u201clake\u201d", "typographic"),
        ("lake ; production", "a comment starts with #"),
        ("# later", "the value is empty"),
    ],
)
def test_a_doubtful_warehouse_is_refused(cli, tmp_path, value, says):
    done = cli("serve", *configure(tmp_path, value), "--listen", "127.0.0.1:0", cwd=tmp_path)
    assert (done.returncode, [path.name for path in tmp_path.iterdir()]) == (2, ["serve.conf"])
    assert "serve.conf:1: warehouse: " in done.stderr
    assert says in done.stderr


@pytest.mark.parametrize("value", ["prod # production", "~/lake"])
def test_a_warehouse_that_grew_under_the_literal_name_is_not_left_behind(cli, tmp_path, value):
    (tmp_path / value).mkdir(parents=True)
    arguments = [*configure(tmp_path, value), "--listen", "127.0.0.1:0"]
    done = cli("serve", *arguments, cwd=tmp_path, env={"HOME": str(tmp_path)})
    assert (done.returncode, f'something is called "{value}" too' in done.stderr) == (2, True)
