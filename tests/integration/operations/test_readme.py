"""The README's first screen, run as it is written."""

import json
import os
import re
import subprocess
import sys

from support.daemon import REPOSITORY, Daemon
from support.warehouse import DiskWarehouse

README = (REPOSITORY / "README.md").read_text()


def test_the_first_commit_works_as_shown(tmp_path):
    _, install, commands = re.findall(r"```sh\n(.*?)```", README, re.S)
    # The tests' own environment stands in for the one that the README installs.
    pin = re.search(r"pylance==\S+", install)[0]
    assert pin in (REPOSITORY / "tests/requirements.txt").read_text().split()
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/demo").symlink_to(sys.prefix)

    with Daemon(DiskWarehouse(tmp_path / "warehouse")) as daemon:
        script = commands.replace("http://127.0.0.1:2333", daemon.url)
        environment = os.environ | {"no_proxy": "127.0.0.1"}
        output = subprocess.check_output(
            ["bash", "-ec", script], cwd=tmp_path, env=environment, text=True
        )

    created, *shown = output.splitlines()
    assert json.loads(created)["version"] == 1
    promised = re.findall(r"# (.*)", commands)
    assert len(promised) == 3
    for line, promise in zip(shown, promised, strict=True):
        assert promise in line


def test_every_link_in_the_docs_leads_somewhere():
    for page in [REPOSITORY / "README.md", *(REPOSITORY / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, f"{page.name} links to {path}#{anchor}"
