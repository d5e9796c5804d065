"""Prints docs/start.svg, the README's chart, from the table in docs/performance.md."""

import re
from pathlib import Path

TABLE = Path(__file__).resolve().parent.parent / "docs/performance.md"
ROW = re.compile(r"(?m)^\| start(?: against `?([\w -]+)`?)? \| ([\d.]+) ms; \w+ ([\d.]+) ms")
WIDTH, LABELS, LONGEST, PITCH = 640, 130, 450, 28


def multiples() -> list[tuple[str, float]]:
    """Each peer's start, divided by Cordon's in the same rounds."""
    rows = ROW.findall(TABLE.read_text())
    peers = [(name or "bubblewrap", float(theirs) / float(ours)) for name, ours, theirs in rows]
    return [("Cordon", 1.0), *sorted(peers, key=lambda peer: peer[1])]


def chart() -> str:
    bars = multiples()
    height = PITCH * (len(bars) + 1) + 20
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        ' font-family="sans-serif" font-size="14" fill="#1f2328">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="24" font-weight="bold">'
        "Time to run /bin/true in a new sandbox, as a multiple of Cordon's</text>",
    ]
    for number, (name, multiple) in enumerate(bars, 1):
        top = PITCH * number + 12
        length = round(LONGEST * multiple / max(each for _, each in bars))
        colour = "#0969da" if name == "Cordon" else "#8c959f"
        lines += [
            f'<text x="{LABELS - 8}" y="{top + 15}" text-anchor="end">{name}</text>',
            f'<rect x="{LABELS}" y="{top}" width="{length}" height="20" fill="{colour}"/>',
            f'<text x="{LABELS + length + 6}" y="{top + 15}">{multiple:.1f}x</text>',
        ]
    return "\n".join([*lines, "</svg>"])


if __name__ == "__main__":
    print(chart())
