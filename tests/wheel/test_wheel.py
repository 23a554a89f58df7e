"""The wheels and the tarball, outside the checkout."""

import platform
import re
import shutil
import uuid
import zipfile

import pytest
import yaml

from support.daemon import REPOSITORY
from support.first_example import check_first_example
from support.up import Up

RED_HAT_BUNDLE = "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"


def daemon_wheel(place):
    (wheel,) = place.home.glob("dist/lance_commitd-*.whl")
    return wheel


def run_first_example(place, warehouse, env=None):
    with Up(place.command("lance-commit", "up", warehouse, env=env)) as running:
        check_first_example(
            running.daemon_url,
            running.worker_url,
            lambda text: place.run("python", "-c", text, env=env),
        )
        listing = place.run("lance-commitd", "tables", "--url", running.daemon_url)
        assert running.interrupt() == 0
    assert listing.strip()


def test_the_first_example_on_disk(place):
    run_first_example(place, "./warehouse")
    assert list(place.home.glob("warehouse/*.lance/_versions/*.manifest"))


def test_the_first_example_on_minio_over_tls(place, minio_over_tls):
    env, authority = minio_over_tls
    warehouse = f"s3://warehouse/{uuid.uuid4().hex}"
    verify = ["lance-commitd", "verify", warehouse]
    assert "certificate" in place.run(*verify, env=env, status=2)
    if place.root is None:  # this machine's own trust is left alone
        run_first_example(
            place, warehouse, env | {"AWS_CA_BUNDLE": authority, "SSL_CERT_FILE": authority}
        )
        return

    shutil.copy(authority, place.root / "usr/local/share/ca-certificates")
    place.run("update-ca-certificates", user=0)
    run_first_example(place, warehouse, env)

    # The same root, with its certificates where Fedora and Amazon Linux keep them.
    (place.root / RED_HAT_BUNDLE).parent.mkdir(parents=True)
    shutil.copy(place.root / "etc/ssl/certs/ca-certificates.crt", place.root / RED_HAT_BUNDLE)
    place.run("mv", "/etc/ssl", "/etc/ca-certificates.conf", "/mnt", user=0)
    try:
        place.run(*verify, env=env)
    finally:
        place.run("mv", "/mnt/ssl", "/mnt/ca-certificates.conf", "/etc", user=0)


def test_the_pytest_fixture_finds_the_wheel_without_its_path(place):
    test = "def test_it(lance_commitd):\n    lance_commitd.create_table('t', {'id': [1]})\n"
    (place.home / "test_it.py").write_text(test)
    env = {"PATH": "/usr/bin", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = ["venv/bin/python", "-m", "pytest", "-p", "lance_commit_pytest", "test_it.py"]
    assert "1 passed" in place.run(*command, env=env)


def test_the_tarball_has_the_same_program_and_takes_only_glibc_and_zlib(place):
    unpack = "mkdir opt && tar -xf dist/*.tar.gz -C opt && ln -s opt/*/bin/lance-commitd linked"
    place.run("sh", "-c", unpack)
    assert place.run("./linked", "--version") == place.run("lance-commitd", "--version")
    loaded = place.run("./linked", env={"LD_TRACE_LOADED_OBJECTS": "1"})
    from_the_system = set(re.findall(r"(\S+)\.so\S* => /(?:usr/)?lib", loaded))
    assert "libc" in from_the_system
    assert from_the_system <= {"libc", "libm", "libresolv", "libz"}
    assert "not found" not in loaded


def test_each_library_is_listed_with_its_version_and_its_licence(place):
    release, _, *rows = place.run("lance-commitd", "--version").splitlines()
    assert release == "lance-commitd " + daemon_wheel(place).name.split("-")[1]
    packages, _, sources = zip(*map(str.split, rows), strict=True)
    assert {"curl", "expat", "h2o", "openssl"} <= set(sources)
    with zipfile.ZipFile(daemon_wheel(place)) as wheel:
        licences = re.findall(r"/licenses/(.*)\.copyright", "\n".join(wheel.namelist()))
    assert sorted(licences) == sorted(packages)


def test_a_wheel_from_debian_12_asks_for_glibc_2_34(place):
    if platform.freedesktop_os_release().get("VERSION_CODENAME") != "bookworm":
        pytest.skip("a later system's libraries need a later glibc")
    assert "-manylinux_2_34_" in daemon_wheel(place).name


def test_the_sample_workflow_installs_the_wheel(place):
    workflow = yaml.safe_load((REPOSITORY / "deploy/ci/schemas.yml").read_text())
    (step,) = (s for s in workflow["jobs"]["schemas"]["steps"] if s.get("name") == "Install")
    env = {"PATH": "/usr/bin", "RUNNER_TEMP": place.inside / "runner", "GITHUB_PATH": "added"}
    env["WHEEL"] = (place.inside / "dist" / daemon_wheel(place).name).as_uri()
    place.run("sh", "-ec", step["run"], env=env)
    path = (place.home / "added").read_text().strip()
    assert "plan" in place.run("lance-commitd", "--help", env={"PATH": path})
