"""Places where the two wheels are installed. tests/wheel.sh builds them, and makes the roots."""

import contextlib
import os
import shutil
import ssl
import subprocess
import sys
import sysconfig
import tempfile
import urllib.request
import venv
from pathlib import Path

import pytest

from support.daemon import wait_until
from support.minio import free_port

DIST = Path(os.environ["COMMITD_DIST"])
ROOTS = os.environ.get("COMMITD_ROOTS")
NOBODY = 65534
# In a namespace of its own, so that the mounts go with the process.
ENTER = (
    'mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && '
    'exec chroot --userspec "$1" "$0" env --chdir /home/user "${@:2}"'
)


class Place:
    """A home folder, with the built files in dist/ and a Python environment in venv/."""

    def __init__(self, home, root=None):
        self.home, self.root = home, root
        self.inside = Path("/home/user") if root else home  # the home, as programs see it
        self.env = {
            "HOME": str(self.inside),
            "PATH": f"{self.inside}/venv/bin:/usr/bin:/usr/sbin",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        shutil.copytree(DIST, home / "dist")

    def command(self, *command, env=None, user=NOBODY):
        variables = [f"{name}={value}" for name, value in (self.env | (env or {})).items()]
        plain = ["env", "--ignore-environment", *variables, *map(str, command)]
        if self.root is None:
            return ["env", "--chdir", self.home, *plain]
        return ["unshare", "--mount", "bash", "-c", ENTER, self.root, f"{user}:{user}", *plain]

    def run(self, *command, status=0, **options):
        done = subprocess.run(
            self.command(*command, **options), capture_output=True, text=True, check=False
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr if status else done.stdout


def on_this_machine(folder):
    place = Place(folder)
    venv.create(folder / "venv")
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python", "install"]
    packages = sysconfig.get_path("purelib", vars={"base": folder / "venv"})
    Path(packages, "tests.pth").write_text(sysconfig.get_path("purelib"))
    wanted = [*DIST.glob("*.whl"), "lance-commit[daemon,worker]"]
    subprocess.run([*pip, "--quiet", "--no-index", *wanted], env=place.env, check=True)
    return place


def in_bare_root(suite, folder):
    root = folder / "root"
    subprocess.run(["cp", "--archive", Path(ROOTS, suite), root], check=True)
    place = Place(root / "home/user", root)
    # pip there uses the index that it uses here, and trusts what this machine trusts to reach it.
    shutil.copy(ssl.get_default_verify_paths().cafile, place.home / "index.pem")
    index = {name: value for name, value in os.environ.items() if name == "PIP_INDEX_URL"}
    place.run("chown", "-R", f"{NOBODY}:{NOBODY}", ".", user=0)
    assert place.run("sh", "-c", "id -u; command -v cc gcc clang || true") == f"{NOBODY}\n"
    place.run("python3", "-m", "venv", "venv")
    install = 'pip install --cert index.pem dist/*.whl "lance-commit[daemon,worker]" lancedb pytest'
    place.run("sh", "-c", install, env=index)
    return place


@pytest.fixture(scope="session", params=["here", *(["bookworm", "trixie"] if ROOTS else [])])
def place(request):
    with tempfile.TemporaryDirectory(prefix="commitd-wheel-", dir="/var/tmp") as name:
        is_here = request.param == "here"
        yield on_this_machine(Path(name)) if is_here else in_bare_root(request.param, Path(name))


def make_certificates(folder):
    """An authority, and MinIO's certificate from it."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for command in (
        f"{new} -subj /CN=authority -addext keyUsage=keyCertSign -keyout ca.key -out ca.crt",
        f"{new} -subj /CN=minio -CA ca.crt -CAkey ca.key -keyout private.key -out public.crt "
        "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1",
    ):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="session")
def minio_over_tls(tmp_path_factory):
    """The variables that lead to the bucket `warehouse`, and the authority's certificate."""
    if shutil.which("minio") is None:
        assert not os.environ.get("COMMITD_REQUIRE_ALL"), "minio is not on PATH"
        pytest.skip("minio is not on PATH")
    folder, address = tmp_path_factory.mktemp("minio"), f"127.0.0.1:{free_port()}"
    make_certificates(folder)
    (folder / "data/warehouse").mkdir(parents=True)
    command = [shutil.which("minio"), "server", "--quiet", "--address", address]
    command += ["--certs-dir", folder, folder / "data"]
    env = {"MINIO_ROOT_USER": "tester", "MINIO_ROOT_PASSWORD": "tester-secret", "HOME": str(folder)}
    env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    trust = ssl.create_default_context(cafile=folder / "ca.crt")

    def is_ready():
        with contextlib.suppress(OSError):
            return urllib.request.urlopen(f"https://{address}/minio/health/cluster", context=trust)

    variables = {
        "AWS_ENDPOINT_URL": f"https://{address}",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": env["MINIO_ROOT_USER"],
        "AWS_SECRET_ACCESS_KEY": env["MINIO_ROOT_PASSWORD"],
    }
    with subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL) as minio:
        try:
            wait_until(is_ready, "MinIO is ready")
            yield variables, folder / "ca.crt"
        finally:
            minio.kill()
