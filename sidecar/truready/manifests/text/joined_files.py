"""Separates the files that Helm 3's `show crds` has joined with no `---` between them.

A YAML parser takes those for one document with repeated keys, and keeps only the last file.
"""

import re

_BOM = b"\xef\xbb\xbf"
_DOCUMENT_START = re.compile(rb"(?m)(?=^---(?:\s|$))")
_CRD_KIND = re.compile(rb"""kind["']? *: *["']?CustomResourceDefinition\b""")
_KIND = re.compile(rb"""(?m)^["']?kind["']? *:""")
#: A line that begins with a key of the outermost mapping, or with a file in JSON.
_OUTERMOST = re.compile(rb"""(?m)^(?:["']?(\w+)["']? *:|\{)""")


def separated(content: bytes) -> bytes:
    """Return the content with a `---` between any such files."""
    content = re.sub(b"(?m)^" + _BOM, b"", content)
    return b"".join(map(_separated, _DOCUMENT_START.split(content)))


def _separated(document: bytes) -> bytes:
    in_json = len(re.findall(rb"(?m)^\{", document))
    if len(_KIND.findall(document)) + in_json < 2 or not _CRD_KIND.search(document):
        return document
    starts, seen = [0], set[bytes | None]()
    for found in _OUTERMOST.finditer(document):
        key = found[1]  # None for a file in JSON, which is whole by itself
        if seen and (key is None or seen & {key, None}):
            starts.append(found.start())
            seen.clear()
        seen.add(key)
    return b"---\n".join(document[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True))
