"""The links in the docs. The README's first example runs in test_up.py."""

import re

from support.daemon import REPOSITORY


def test_every_link_in_the_docs_leads_somewhere():
    for page in [REPOSITORY / "README.md", *(REPOSITORY / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, f"{page.name} links to {path}#{anchor}"
