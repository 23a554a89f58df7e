"""The check by which the build keeps core/ free of I/O, clocks, randomness and JSON."""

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
