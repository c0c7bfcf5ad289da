"""A terminal's output as an SVG picture."""

import re
from xml.sax.saxutils import escape

_COLOURS = {"31": "#ff7b72", "32": "#7ee787", "33": "#e3b341", "36": "#79c0ff"}
_CELL, _LINE = 8.4, 19


def svg(text):
    lines, rows = text.splitlines(), []
    for number, line in enumerate(lines):
        column, look = 0, ""
        for code, piece in re.findall(r"(?:\x1b\[(\d+)m)?([^\x1b]*)", line):
            if code:
                look = (
                    ' font-weight="bold"'
                    if code == "1"
                    else f' fill="{_COLOURS.get(code, "#e6edf3")}"'
                )
            if words := piece.strip():
                x = 16 + _CELL * (column + len(piece) - len(piece.lstrip()))
                place = (
                    f'x="{x:.0f}" y="{28 + _LINE * number}" textLength="{_CELL * len(words):.0f}"'
                )
                rows.append(f"<text {place}{look}>{escape(words)}</text>")
            column += len(piece)
    width = 32 + _CELL * max(len(re.sub(r"\x1b\[\d+m", "", line)) for line in lines)
    height = 28 + _LINE * len(lines)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {height}"',
            ' font-family="monospace" font-size="14" fill="#e6edf3" xml:space="preserve">',
            '<rect width="100%" height="100%" rx="8" fill="#0d1117"/>',
            *rows,
            "</svg>\n",
        ]
    )
