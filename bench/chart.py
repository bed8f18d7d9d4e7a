"""Draws the headline rows of the benchmark's JSON as one SVG chart."""

import math
from html import escape
from itertools import groupby
from typing import Any, NamedTuple

Json = dict[str, Any]

# For each section, the labels of its rows and what the chart calls them.
HEADLINES = {
    "Speed, default storage": {
        "6 x 256 B: save, 1 thread": "Small save, 1 thread",
        "6 x 256 B: save, 8 threads": "Small save, 8 threads",
        "6 x 256 B: save, 64 coroutines": "Small save, 64 coroutines",
        "put_writes": "Pending write",
        "6 x 256 B: load_latest": "Small load",
        "6 x 256 B: first load on a new store": "Small load, first on a new store",
        "chat: save": "300-turn chat: save",
        "chat: first load on a new store": "300-turn chat: first load",
        "chat: list of 100": "300-turn chat: list of 100",
        "engine, 40 steps: one run": "Engine, one run",
        "engine, 40 steps: 32 runs at once": "Engine, 32 runs at once",
    },
    "Speed on a managed server, default storage": {
        "engine, 2 ms commits: one run": "Engine, one run, 2 ms commits",
        "engine, 2 ms commits: 32 runs at once": "Engine, 32 runs, 2 ms commits",
        "engine, 1 ms link: one run": "Engine, one run, 1 ms link",
    },
    "Speed, compact storage": {
        "compact chat: save": "300-turn chat: save",
        "compact chat: first load on a new store": "300-turn chat: first load",
        "compact edit in 1 of 60 files: save": "One of 60 files edited: save",
    },
    "Room on disk, default storage": {
        "chat: on disk": "300-turn chat",
        "new values of 64 KiB: on disk": "Wholly new values",
    },
    "Room on disk, compact storage": {
        "compact chat: on disk": "300-turn chat",
        "compact sliding window: on disk": "Sliding window",
        "compact edit in 1 of 60 files: on disk": "One of 60 files edited",
    },
}
# So many of the other rows where this store is furthest behind are drawn too.
MOST_LAGGARDS = 3

BETTER, WORSE, LANGGRAPH, INK, GRID = (
    "#54aeff",
    "#ff8182",
    "#9a6700",
    "#24292f",
    "#d8dee4",
)
WIDTH, PLOT_LEFT, PLOT_WIDTH, TOP, LINE = 960, 350, 400, 104, 23


class Bar(NamedTuple):
    """How many times better than the original each store is."""

    section: str
    name: str
    ours: float
    langgraph: float  # Its better setting, or 0 if it has no such row.


def bar(section: str, name: str, row: Json) -> Bar:
    def gain(figure: Json) -> float:
        return float(row["baseline"]["median"] / figure["median"]) if figure else 0

    langgraph = max(gain(row["peers"][peer]) for peer in ("LangGraph", "DeltaChannel"))
    return Bar(section, name, gain(row["ours"]), langgraph)


def headline_rows(report: Json) -> list[Bar]:
    """The headline rows, then the worst of the others on loopback if they are behind."""
    # A row that names its disk or its link is the only kind that is drawn from another profile.
    rows = {
        row["label"]: row
        for profile in report["profiles"]
        for row in profile["rows"]
        if (profile["profile"] == "loopback" or " ms " in row["label"])
        and row["against"] == "0.12.1"
        and row["baseline"]
    }
    bars = [
        bar(section, name, rows.pop(label))
        for section, names in HEADLINES.items()
        for label, name in names.items()
        if label in rows
    ]
    # The headlines already show that a DeltaChannel is far smaller than default storage.
    others = [
        bar("Furthest behind, of the other rows", label, row)
        for label, row in rows.items()
        if row["unit"] != "bytes"
        or not row["peers"]["DeltaChannel"]
        or "compact" in label
    ]
    leads = {other: other.ours / max(1, other.langgraph) for other in others}
    behind = sorted(
        (other for other in others if leads[other] < 1), key=leads.__getitem__
    )
    return bars + behind[:MOST_LAGGARDS]


def text(
    x: float, y: float, content: str, anchor: str = "start", style: str = ""
) -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" {style}>{escape(content)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def dot(x: float, y: float) -> str:
    return f'<circle cx="{x:.1f}" cy="{y}" r="4.5" fill="{LANGGRAPH}" stroke="#fff"/>'


def times(gain: float) -> str:
    return f"{gain:.{2 if gain < 2 else 1 if gain < 10 else 0}f}"


def chart(bars: list[Bar]) -> str:
    """Bars that grow from 1 on a logarithmic axis, so that twice and half look equally long."""
    powers = [
        math.log2(gain) for it in bars for gain in (1, it.ours, it.langgraph) if gain
    ]
    low, high = math.floor(min(powers) - 0.1), math.ceil(max(powers) + 0.1)
    bottom = TOP + LINE * (len(bars) + len({it.section for it in bars}))
    ours_column, peer_column = WIDTH - 100, WIDTH - 16
    bold, brown = 'font-weight="bold"', f'fill="{LANGGRAPH}"'

    def x_of(gain: float) -> float:
        return PLOT_LEFT + PLOT_WIDTH * (math.log2(gain) - low) / (high - low)

    title = "Times faster or smaller than NeoGraph 0.12.1's store"
    shapes = [
        box(0, 0, WIDTH, bottom + 34, "#fff"),
        text(16, 30, title, style=f'font-size="17" {bold}'),
        box(16, 47, 12, 12, BETTER),
        text(34, 58, "neograph-pg"),
        box(136, 47, 12, 12, WORSE),
        text(154, 58, "where it is behind either"),
        dot(346, 53),
        text(
            358,
            58,
            "LangGraph, with Python; for room, with DeltaChannel where it applies",
        ),
        text(ours_column, TOP - 10, "neograph-pg", "end"),
        text(peer_column, TOP - 10, "LangGraph", "end", brown),
    ]
    for tick in (2.0**power for power in range(low, high + 1)):
        shapes.append(
            box(x_of(tick), TOP - 4, 1, bottom - TOP + 8, INK if tick == 1 else GRID)
        )
        shapes += [
            text(x_of(tick), y, f"{tick:g}", "middle") for y in (TOP - 10, bottom + 20)
        ]
    y = TOP - 5
    for section, members in groupby(bars, lambda it: it.section):
        y += LINE
        shapes.append(text(16, y, section, style=bold))
        for it in members:
            y += LINE
            left, right = sorted((x_of(1), x_of(it.ours)))
            colour = WORSE if it.ours < max(1, it.langgraph) else BETTER
            shapes.append(text(28, y, it.name))
            shapes.append(box(left, y - 12, max(right - left, 2), 15, colour))
            shapes.append(text(ours_column, y, times(it.ours), "end", bold))
            if it.langgraph:
                shapes.append(dot(x_of(it.langgraph), y - 4.5))
                shapes.append(text(peer_column, y, times(it.langgraph), "end", brown))
    frame = (
        f'viewBox="0 0 {WIDTH} {bottom + 34}" font-family="sans-serif" font-size="13"'
    )
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {frame} fill="{INK}">'
    return "\n".join([opening, f"<title>{escape(title)}</title>", *shapes, "</svg>\n"])
