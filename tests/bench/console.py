"""Times the console's pages in Chromium, at 10,000 tables and 100,000 versions."""

import argparse
import os
import re
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "integration"))
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "LANCE_LOG": "error"}

from measure import by_daemon
from scale import CREATE

from support.browser import offline_chromium
from support.daemon import Daemon
from support.warehouse import DiskWarehouse

TABLES, VERSIONS, ROUNDS = 10_000, 100_000, 5
IDLE = "document.querySelector('main h1') && !document.querySelector('[aria-busy]')"


def shows(selector, text):
    return f"document.querySelector('{selector}')?.textContent.match(/{text}/)"


# Each page, with what must hold for it to count as shown in full.
PAGES = {
    "Root namespace": ("", shows("tbody", "100,000")),
    "Namespace of 10,000 tables": (
        "namespace/many",
        "document.querySelectorAll('tbody time').length === 50",
    ),
    "Search, first results": ("search?q=t1", shows(".results", "many")),
    "Search, all names": ("search?q=t9999", shows("[role=status]", "1 result in 10,001 tables")),
    "Search, all columns": ("search?q=text", shows("[role=status]", "1 result in 10,001 tables$")),
    "Attention": ("attention", shows("[role=status]", "10,001 tables checked[.]")),
    "Table of 100,000 versions": ("table/long", shows("figcaption", "at version 100,000")),
    "History": ("table/long/history", shows("tbody", "99,951")),
    "History at version 500": ("table/long/history?before=501", shows("tbody", "451")),
    "Difference of versions 1 and 100,000": (
        "table/long/history?from=1&to=100000",
        shows(".changes", "added"),
    ),
    "Audit": ("audit", shows(".events", "accepted")),
    "Audit of one old table": ("table/many$t0/audit", shows(".events", "create")),
    "Refusals": ("refusals", shows(".events", "file_mismatch")),
}


def fill(daemon):
    table = daemon.table("long")
    table.create({"id": [1]})
    table.commit("append", files=["lost.lance"]).refused("file_mismatch")
    by_daemon(daemon, [(f"many$t{i}", CREATE) for i in range(TABLES)], 8)
    by_daemon(daemon, [(table.id, {"operation": "append", "files": []})] * (VERSIONS - 2), 1)
    fields = [*CREATE["schema"]["fields"], {"name": "text", "type": "string"}]
    table.commit("merge", read_version=VERSIONS - 1, schema={"fields": fields}).ok()


def load_ms(page, url, shown):
    """From the start of navigation, with nothing of the console in the tab."""
    page.goto("about:blank")
    page.goto(url, wait_until="commit")
    done = page.wait_for_function(f"() => {IDLE} && {shown} && performance.now()", polling=10)
    return done.json_value()


def measure(daemon, screenshots):
    print("| Page | Median, ms | Slowest, ms |\n|---|---|---|")
    with offline_chromium(shutil.which("chromium")) as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 860})
        for title, (address, shown) in PAGES.items():
            times = [load_ms(page, f"{daemon.url}/#/{address}", shown) for _ in range(ROUNDS)]
            print(f"| {title} | {statistics.median(times):,.0f} | {max(times):,.0f} |", flush=True)
            for theme in ("dark", "light") if screenshots else ():
                page.emulate_media(color_scheme=theme)
                name = re.sub(r"\W+", "-", f"{theme} {title}")
                page.screenshot(path=Path(screenshots, f"{name}.png"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--warehouse", help="a folder to keep it in; filled only if it is missing")
    parser.add_argument("--screenshots", help="a folder for one of each page, in both themes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(arguments.warehouse or f"{scratch}/warehouse")
        if not folder.exists():
            folder.mkdir()
            with Daemon(DiskWarehouse(folder)) as daemon:
                fill(daemon)
        with Daemon(DiskWarehouse(folder)) as daemon:
            measure(daemon, arguments.screenshots)


if __name__ == "__main__":
    main()
