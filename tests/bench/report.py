"""Samples, and the table and chart that are made of them."""

from statistics import median
from typing import NamedTuple


class Samples(NamedTuple):
    name: str
    values: list
    unit: str = "ms"

    @property
    def median(self):
        return median(self.values)

    def __str__(self):
        spread = f" ({_number(min(self.values))}–{_number(max(self.values))})" if len(self.values) > 1 else ""  # noqa: RUF001 - a range.
        return f"{self.name + ': ' if self.name else ''}{_number(self.median)} {self.unit}{spread}"


class Row(NamedTuple):
    what: str
    ours: Samples
    peers: list
    result: str
    target: str
    met: bool | None


def _number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def sooner(what, ours, peers, times):
    ratio = min(peer.median for peer in peers) / ours.median
    result = f"{ratio:.1f}x sooner" if ratio >= 1 else f"{1 / ratio:.1f}x later"
    return Row(what, ours, peers, result, f"{times}x sooner", ratio >= times)


def within(what, ours, peer, times):
    ratio = ours.median / peer.median
    return Row(what, ours, [peer], f"{ratio:.2f}x", f"at most {times}x" if times else "", times and ratio <= times)


def at_most(what, ours, limit):
    if limit is None:
        return Row(what, ours, [], "", "", None)
    return Row(what, ours, [], "", f"at most {limit} {ours.unit}", max(ours.values) <= limit)


def more_by(what, ours, peer, limit):
    gap = ours.median - peer.median
    return Row(what, ours, [peer], f"{gap:+.1f} {ours.unit}", f"at most +{limit} {ours.unit}", gap <= limit)


def table(rows):
    lines = ["| What | readygate | Beside | Result | Target | Met |", "|---|---|---|---|---|---|"]
    for row in rows:
        met = {True: "yes", False: "**no**", None: ""}[row.met]
        lines.append(
            f"| {row.what} | {row.ours} | {'; '.join(map(str, row.peers))} | {row.result} | {row.target} | {met} |"
        )
    return "\n".join(lines)


def chart(rows):
    """Bars for the medians, with a line for the spread."""
    scale = 380 / max(max(samples.values) for row in rows for samples in (row.ours, *row.peers))
    parts, y = [], 6
    for row in rows:
        y += 24
        parts.append(f'<text x="10" y="{y}" font-weight="bold">{row.what.replace("`", "")}</text>')
        for samples in (row.ours, *row.peers):
            y += 22
            colour = "#1a7f37" if samples is row.ours else "#afb8c1"
            low, middle, high = (230 + scale * v for v in (min(samples.values), samples.median, max(samples.values)))
            parts += [
                f'<text x="222" y="{y}" text-anchor="end">{samples.name.replace("`", "") or "readygate"}</text>',
                f'<rect x="230" y="{y - 13}" width="{middle - 230:.0f}" height="16" fill="{colour}"/>',
                f'<path d="M{low:.0f} {y - 5}H{high:.0f}" stroke="#24292f"/>',
                f'<text x="{high + 6:.0f}" y="{y}">{_number(samples.median)} ms</text>',
            ]
        y += 6
    font = 'font-family="sans-serif" font-size="13"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="690" height="{y + 12}" {font}>'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
