"""The checks by which the build keeps core/ pure, and includes running one way."""

import subprocess

import pytest

from support.daemon import REPOSITORY


@pytest.mark.parametrize(
    ("function", "allowed"),
    [
        ("memmem", True),
        ("arena_new", True),
        ("fopen", False),
        ("read", False),
        ("time", False),
        ("getrandom", False),
        ("json_loadb", False),
        ("store_run", False),
    ],
)
def test_what_core_may_call(tmp_path, function, allowed):
    source = f"void {function}(void); void rule(void) {{ {function}(); }}"
    library = tmp_path / "rule.o"
    compiler = ["cc", "-fno-builtin", "-c", "-x", "c", "-", "-o", library]
    subprocess.run(compiler, input=source, text=True, check=True)
    check = [
        "cmake",
        "-DNM=nm",
        f"-DLIBRARY={library}",
        "-P",
        REPOSITORY / "core/check_purity.cmake",
    ]
    done = subprocess.run(check, capture_output=True, text=True, check=False)
    assert (done.returncode == 0) == allowed, done.stderr
    assert allowed or f"core/ calls {function}." in done.stderr


@pytest.mark.parametrize(
    ("includes", "complaint"),
    [
        ({"server/a": "server/b", "server/b": "core/c", "server/a/below": "server/a"}, None),
        ({"server/a": "server/a/below", "server/a/below": "server/a"}, None),
        ({"server/a": "server/b", "server/b": "server/a"}, "include each other"),
        ({"core/a": "core/b", "core/b": "core/c", "core/c/below": "core/a"}, "include each other"),
        ({"core/a/x": "core/a/y", "core/a/y": "core/a/x"}, "include each other"),
        ({"core/a": "server/b"}, "layer above"),
        ({"api": "server/b"}, "layer above"),
    ],
)
def test_which_folders_may_include_which(tmp_path, includes, complaint):
    for folder, other in includes.items():
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / "one.c").write_text(f'#include "{other}/one.h"\n')
    check = ["cmake", f"-DROOT={tmp_path}", "-P", REPOSITORY / "server/check_includes.cmake"]
    done = subprocess.run(check, capture_output=True, text=True, check=False)
    assert (done.returncode == 0) == (complaint is None), done.stderr
    assert complaint is None or complaint in " ".join(done.stderr.split())
