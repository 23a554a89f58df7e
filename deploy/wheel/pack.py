"""Usage: pack.py PROGRAM OUTPUT. Run by deploy/build-wheel.sh, which provides the tools.

Puts the program into a wheel with the licences of the libraries that it needs, has auditwheel copy
those libraries in, and makes a tarball of the result. Prints the wheel's path."""

import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Every manylinux system has these, so auditwheel leaves them out.
FROM_THE_SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|z|gcc_s))\.so")
# These are inside the program itself.
COMPILED_IN = ("libexpat1-dev", "uthash-dev")
FIELDS = "${Package} ${source:Package} ${Version}"

METADATA = """\
Metadata-Version: 2.4
Name: lance-commitd
Version: {version}
Summary: A commit service for Lance tables: the daemon, with the libraries that it needs
Classifier: Operating System :: POSIX :: Linux
Requires-Python: >=3.9
{licenses}
lance-commitd is licensed under Apache-2.0. The libraries that this wheel carries have licences of
their own, which are among its licence files. `lance-commitd --version` lists the libraries.
"""
WHEEL = "Wheel-Version: 1.0\nGenerator: lance-commitd\nRoot-Is-Purelib: false\nTag: {tag}\n"
ENTRY_POINTS = "[console_scripts]\nlance-commitd = lance_commitd:main\n"


@dataclass(frozen=True, order=True)
class Package:
    name: str
    source: str
    version: str
    copyright: Path


def run(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def installed(name: str) -> Package:
    name, source, version = run("dpkg-query", "--show", "--showformat", FIELDS, name).split()
    return Package(name, source, version, Path("/usr/share/doc", name, "copyright"))


def packages_of(libraries: list[Path]) -> set[Package]:
    # deploy/h2o/fetch.sh unpacks a package without installing it, and keeps its archive.
    unpacked = {path: path.parents[3] for path in libraries if not path.is_relative_to("/usr/lib")}
    found = set()
    for folder in unpacked.values():
        (archive,) = folder.glob("libh2o0*.deb")
        name, source, version = run("dpkg-deb", "--show", "--showformat", FIELDS, archive).split()
        found.add(Package(name, source, version, folder / "usr/share/doc" / name / "copyright"))
    # Whether dpkg knows a file under /lib or under /usr/lib depends on the package.
    patterns = [f"*/{path.relative_to('/usr')}" for path in libraries if path not in unpacked]
    owners = {line.partition(": ")[0] for line in run("dpkg-query", "-S", *patterns).splitlines()}
    return found | set(map(installed, owners))


def needed_libraries(program: Path) -> list[Path]:
    pairs = re.findall(r"^\s*(\S+) => (.+) \(0x", run("ldd", program), re.MULTILINE)
    return [Path(path).resolve() for name, path in pairs if not FROM_THE_SYSTEM.match(name)]


def library_list(packages: list[Package]) -> str:
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    rows = [f"  {each.name:<20} {each.version:<28} {each.source}\n" for each in packages]
    return f"Bundled from {system} (package, version, source package):\n{''.join(rows)}"


def copy_licenses(packages: list[Package], folder: Path) -> None:
    (folder / "common-licenses").mkdir(parents=True)
    shutil.copy(ROOT / "LICENSE", folder)
    for package in packages:
        shutil.copy(package.copyright, folder / f"{package.name}.copyright")
        # Debian's copyright files leave out the text of the well-known licences.
        for name in re.findall(rb"common-licenses/([\w.-]*\w)", package.copyright.read_bytes()):
            text = Path("/usr/share/common-licenses", name.decode())
            if text.exists():
                shutil.copy(text, folder / "common-licenses")


def lay_out(program: Path, version: str, libraries: list[Path], tree: Path) -> None:
    packages = sorted(packages_of(libraries) | set(map(installed, COMPILED_IN)))
    module, info = tree / "lance_commitd", tree / f"lance_commitd-{version}.dist-info"
    module.mkdir(parents=True)
    shutil.copy(ROOT / "deploy/wheel/lance_commitd.py", module / "__init__.py")
    shutil.copy(program, module / "lance-commitd")
    (module / "lance-commitd.libraries").write_text(library_list(packages))

    folder = info / "licenses"
    copy_licenses(packages, folder)
    files = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    licenses = "".join(f"License-File: {file}\n" for file in files)
    (info / "METADATA").write_text(METADATA.format(version=version, licenses=licenses))
    (info / "WHEEL").write_text(WHEEL.format(tag=f"py3-none-linux_{platform.machine()}"))
    (info / "entry_points.txt").write_text(ENTRY_POINTS)


def require_listed(wheel: Path, libraries: list[Path]) -> None:
    """auditwheel decides what it copies, and nothing may go out without its licence."""
    with zipfile.ZipFile(wheel) as archive:
        copied = re.findall(r"\.libs/(.+)-[0-9a-f]{8}(\..*)", "\n".join(archive.namelist()))
    if differing := {path.name for path in libraries} ^ set(map("".join, copied)):
        sys.exit(f"The libraries that were listed and those that were copied differ: {differing}")


def make_tarball(wheel: Path, scratch: Path) -> Path:
    """The program finds its libraries in ../lance_commitd.libs, here as in the wheel."""
    _, version, _, _, tags = wheel.stem.split("-")
    name = f"lance-commitd-{version}-{tags.partition('.')[0]}"
    run("wheel", "unpack", "--dest", scratch, wheel)
    tree = scratch / f"lance_commitd-{version}"
    places = {
        "lance_commitd/lance-commitd": "bin/lance-commitd",
        "lance_commitd/lance-commitd.libraries": "bin/lance-commitd.libraries",
        "lance_commitd.libs": "lance_commitd.libs",
        f"lance_commitd-{version}.dist-info/licenses": "licenses",
    }

    def owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = "root"
        return member

    tarball = scratch / f"{name}.tar.gz"
    with tarfile.open(tarball, "w:gz", compresslevel=6) as archive:
        for source, target in places.items():
            archive.add(tree / source, f"{name}/{target}", filter=owned_by_root)
    return tarball


def main(program: Path, output: Path) -> None:
    version = run(program, "--version").split()[1]
    libraries = needed_libraries(program)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        lay_out(program, version, libraries, scratch / "tree")
        run("wheel", "pack", "--dest-dir", scratch, scratch / "tree")
        run("auditwheel", "repair", "--wheel-dir", scratch / "repaired", *scratch.glob("*.whl"))
        (wheel,) = (scratch / "repaired").iterdir()
        require_listed(wheel, libraries)
        tarball = make_tarball(wheel, scratch)
        client = ["hatchling", "build", "--target", "wheel", "--directory", str(scratch / "client")]
        run(*client, cwd=ROOT / "api/python")

        # Older files would be caught by `pip install dist/*.whl`.
        output.mkdir(parents=True, exist_ok=True)
        for pattern in "lance_commitd-*.whl", "lance_commit-*.whl", "lance-commitd-*.tar.gz":
            for old in output.glob(pattern):
                old.unlink()
        for file in wheel, tarball, *(scratch / "client").iterdir():
            shutil.copy(file, output)
    print(output / wheel.name)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
