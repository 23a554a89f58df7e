"""Requests generated from api/openapi.yaml get a documented answer, and harm no table."""

import os
import subprocess
import sys

from support import assignment
from support.daemon import REPOSITORY
from support.maintenance import assert_sound

EXAMPLES = os.environ.get("COMMITD_SCHEMATHESIS_EXAMPLES", "3")
SEED = os.environ.get("COMMITD_SEED", "1")
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]

# Generated ids would name no table, and waits would only wait.
CONFIG = """
[dictionaries.ids]
values = ["plain", "tracked", "team", "team$inner"]

[parameters]
"path.id" = { dictionary = "ids", probability = 0.9 }
"query.wait" = 0
"""


def test_generated_requests_get_documented_answers(start_disk_daemon, tmp_path):
    daemon = start_disk_daemon()
    daemon.table("plain").create({"id": [1], "text": ["a"]})
    daemon.table("team$inner").create({"id": [1]}, semantic_types=False)
    assignment.create_tracked(daemon.table("tracked"))
    bystander = daemon.table("bystander_7f3a")
    bystander.create({"id": [1]})
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    options = {
        "url": daemon.url,
        "checks": ",".join(CHECKS),
        "phases": "examples,fuzzing",
        "max-examples": EXAMPLES,
        "seed": SEED,
        "header": "Lance-Features: semantic_types, field_assignment",
        "generation-database": "none",
        "suppress-health-check": "all",
        "request-timeout": "60",
        "max-redirects": "0",
    }

    done = subprocess.run(
        [
            *(sys.executable, "-m", "schemathesis.cli", "run", "--no-color", "--no-shrink"),
            *(f"--{name}={value}" for name, value in options.items()),
            REPOSITORY / "api/openapi.yaml",
        ],
        cwd=tmp_path,
        env={name: value for name, value in os.environ.items() if "proxy" not in name.lower()},
        capture_output=True,
        text=True,
        check=False,
    )

    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert " generated" in done.stdout
    assert_sound(bystander)
