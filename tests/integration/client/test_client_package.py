"""The package as users get it: installed outside the checkout, with its examples and fixture."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from packaging.requirements import Requirement

from support.daemon import REPOSITORY

PROJECT = REPOSITORY / "api/python"
EXAMPLES = {
    "many_writers.py": "after compaction: 1 fragment, 6400 rows",
    "large_strings.py": r"before the upgrade: .*large_string.*\nafter the upgrade: string",
    "extension_identity.py": r"refused box: .*example\.rgba.*\nno file was left behind",
    "embedding_backfill.py": "after the changes: embedded 12 rows",
}


def run(*command, cwd, env=None, status=0):
    kept = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=kept | (env or {}), capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def link_requirements(distribution, packages, extra=""):
    """Gives `packages` what the distribution declares and no more, without a download."""
    for requirement in map(Requirement, distribution.requires or []):
        if requirement.marker is None or requirement.marker.evaluate({"extra": extra}):
            link(requirement.name, packages)


def link(name, packages):
    distribution = importlib.metadata.distribution(name)
    tops = {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}
    new = [top for top in tops if not (packages / top).exists()]
    for top in new:
        (packages / top).symlink_to(distribution.locate_file(top))
    if new:
        link_requirements(distribution, packages)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """Gives the Python of an environment with the package, from a "wheel" or from "git"."""
    pythons = {}

    def install(way):
        folder = tmp_path_factory.mktemp(way)
        source = folder / "repository"
        shutil.copytree(
            PROJECT, source / "api/python", ignore=shutil.ignore_patterns(".*", "__py*")
        )
        venv.create(folder / "env")
        packages = Path(sysconfig.get_path("purelib", vars={"base": folder / "env"}))
        pip = [sys.executable, "-m", "pip"]
        offline = ["--quiet", "--no-index", "--no-build-isolation", "--no-cache-dir", "--no-deps"]
        if way == "wheel":
            run(*pip, "wheel", *offline, source / "api/python", cwd=folder)
            (requirement,) = folder.glob("lance_commit-*.whl")
        else:
            author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
            for command in (["init"], ["add", "."], [*author, "commit", "--message", "Add"]):
                run("git", *command, cwd=source)
            requirement = f"git+{source.as_uri()}#subdirectory=api/python"
        run(*pip, "install", *offline, "--target", packages, requirement, cwd=folder)
        assert (packages / "lance_commit/py.typed").exists()
        shutil.rmtree(source)
        (ours,) = importlib.metadata.distributions(path=[str(packages)])
        link_requirements(ours, packages, "sql" if way == "wheel" else "")
        if way == "wheel":
            link("pytest", packages)
        return folder / "env/bin/python"

    return lambda way: pythons.get(way) or pythons.setdefault(way, install(way))


def environment(daemon):
    return daemon.warehouse.env | {"LANCE_COMMITD_URL": daemon.url}


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_examples(installed, way, daemon, tmp_path):
    assert {path.name for path in (PROJECT / "examples").glob("*.py")} == EXAMPLES.keys()
    for name, says in EXAMPLES.items():
        script = shutil.copy(PROJECT / "examples" / name, tmp_path)
        assert re.search(says, run(installed(way), script, cwd=tmp_path, env=environment(daemon)))


def test_the_manuals_code_runs(installed, start_disk_daemon, tmp_path):
    page = (REPOSITORY / "docs/python-client.md").read_text().partition("\n## Ray\n")[0]
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(blocks) > 3
    daemon = start_disk_daemon()
    script = "\n".join(blocks).replace("http://127.0.0.1:2333", daemon.url)
    run(installed("wheel"), "-c", script, cwd=tmp_path)


USERS_TESTS = """
import lance_commit, pytest

@pytest.mark.parametrize("again", [1, 2])
def test_starts_empty(lance_commitd, again):
    events = lance_commitd.open_table("team$events")
    events.append({"id": [1]})
    assert events.count_rows() == 1
    with pytest.raises(lance_commit.PolicyViolationError):
        events.alter_columns({"path": "id", "name": "key"})
"""


def test_the_pytest_fixture(installed, binary, tmp_path):
    team = tmp_path / "schemas/team"
    team.mkdir(parents=True)
    (team / "events.schema.json").write_text(
        json.dumps({"fields": [{"name": "id", "type": "int64"}]})
    )
    (team / "policy.json").write_text(json.dumps({"evolution": "frozen"}))
    (tmp_path / "test_events.py").write_text(USERS_TESTS)
    settings = f"[pytest]\nlance_commitd_binary = {binary}\nlance_commitd_load = schemas\n"
    (tmp_path / "pytest.ini").write_text(settings)
    command = [installed("wheel"), "-m", "pytest", f"--basetemp={tmp_path}/temporary"]
    elsewhere = {"LANCE_COMMITD_WAREHOUSE": str(tmp_path / "real")}
    assert "2 passed" in run(*command, cwd=tmp_path, env=elsewhere)
    assert not list(tmp_path.rglob("*.lance"))

    (team / "policy.json").write_text(json.dumps({"evolutoin": "frozen"}))
    assert re.search(r"(?s)did not start:.*policy\.json", run(*command, cwd=tmp_path, status=1))


def test_the_protobuf_descriptors_match_the_proto_files(tmp_path):
    folder = PROJECT / "lance_commit/messages"
    run(folder / "generate.sh", tmp_path / "fresh", cwd=tmp_path)
    fresh, kept = (
        FileDescriptorSet.FromString(path.read_bytes())
        for path in (tmp_path / "fresh", folder / "descriptors.binpb")
    )
    assert kept == fresh, f"run {folder}/generate.sh"


def test_importing_the_package_loads_no_library_that_only_some_calls_need():
    script = "import sys, lance; before = {*sys.modules}; import lance_commit; "
    script += "print(*{name.split('.')[0] for name in {*sys.modules} - before})"
    loaded = set(run(sys.executable, "-c", script, cwd=PROJECT).split())
    assert "lance_commit" in loaded
    assert not loaded & {"datafusion", "google", "pandas", "polars", "ray", "sqlglot", "substrait"}
