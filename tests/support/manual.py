"""The examples in the README and the docs."""

import re

from tests.support.programs import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
DEVELOPMENT = ROOT / "docs/development.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def examples(language):
    """Those for users. The page for developers shows a kind of check that is not built in."""
    texts = [text for page in PAGES if page != DEVELOPMENT for text in blocks(page, language)]
    return [text for text in texts if not re.match(r"# \S+\.yaml\n", text)]


def file(name):
    """Return the YAML example that starts with a comment of this name. It is no policy."""
    texts = (text for page in PAGES for text in blocks(page, "yaml"))
    (found,) = (text for text in texts if text.startswith(f"# {name}\n"))
    return found
