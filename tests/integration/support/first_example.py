"""The README's first example. As a script, it runs that: first_example.py DAEMON_URL WORKER_URL"""

import re
import subprocess
import sys
from pathlib import Path

README = Path(__file__).resolve().parents[3] / "README.md"


def check_first_example(daemon_url, worker_url, run_python):
    """`run_python` takes a program's text, and gives what it printed."""
    example = re.search(r"```python\n(.*?)```", README.read_text(), re.S)[1]
    promised = re.findall(r"^ *print\(.*\)  # (.*)", example, re.M)
    assert promised, "the example does not say what it prints"
    urls = {"2333": daemon_url, "2334": worker_url}
    printed = run_python(re.sub(r"http://127.0.0.1:(233[34])", lambda url: urls[url[1]], example))
    assert printed.splitlines() == promised


if __name__ == "__main__":
    check_first_example(
        *sys.argv[1:], lambda text: subprocess.check_output([sys.executable, "-c", text], text=True)
    )
