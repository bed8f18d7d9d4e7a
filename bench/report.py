"""Turns the benchmark's JSON into Markdown tables, on standard output, and an SVG chart."""

import argparse
import json
import math
import sys
from html import escape
from itertools import groupby
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Gains = dict[str, dict[str, float]]

PEERS = {"langgraph": "LangGraph", "neograph-0.16": "NeoGraph 0.16.0"}
COLUMNS = {"growth": ("Before", "After"), "memory": ("Payload", "Peak")}
BARS = {
    "ours": ("neograph-pg", "#0969da"),
    "langgraph": ("LangGraph, with Python", "#d4a72c"),
    "neograph-0.16": ("NeoGraph 0.16.0, with Python", "#8c959f"),
}
WIDTH, LABEL_WIDTH, PLOT_WIDTH, TOP, BAR_HEIGHT, ROW_HEIGHT = 860, 270, 530, 76, 9, 36


def amount(value: float, unit: str = "microseconds") -> str:
    if unit == "bytes":
        return f"{value / 1e6:,.1f} MB"
    return f"{value:,.0f} µs" if value < 10_000 else f"{value / 1e3:,.1f} ms"


def cell(row: Json, column: str) -> str:
    figure = row[column]
    if figure is None:
        return ""
    median = amount(figure["median"], row["unit"])
    if row["unit"] == "bytes" or column in PEERS:
        return median
    return f"{median} ({amount(figure['p99'])})"


def verdict(row: Json) -> list[str]:
    target = f"{'at most' if row['at_most'] else 'at least'} {row['target']:g}"
    if "ratio" not in row:
        return ["", target]
    return [f"{row['ratio']:.2f}", f"{target}: {'met' if row['met'] else '**missed**'}"]


def table(group: str, rows: list[Json]) -> str:
    peers = [peer for peer in PEERS if any(row[peer] for row in rows)]
    compared = COLUMNS.get(group, ("NeoGraph 0.12.1", "neograph-pg"))
    heading = ["Work", *compared, "Ratio", "Target", *(PEERS[peer] for peer in peers)]
    lines = [heading, ["---", "--:", "--:", "--:", "---", *("--:" for _ in peers)]]
    for row in rows:
        figures = [cell(row, column) for column in ("baseline", "ours", *peers)]
        lines.append([row["label"], *figures[:2], *verdict(row), *figures[2:]])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown(report: Json) -> str:
    legend = "Each figure is a median, with the p99 in brackets."
    parts = [" ".join([report["setup"], legend, *report["notes"]])]
    for profile in report["profiles"]:
        parts.append(f"### {profile['profile']}")
        parts.append(
            f"The floor: a bare round trip takes {amount(profile['round_trip']['median'])}, "
            f"and a bare durable insert {amount(profile['durable_insert']['median'])}."
        )
        for group, rows in groupby(profile["rows"], lambda row: row["group"]):
            parts.append(table(group, list(rows)))
    return "\n\n".join(parts)


def text(
    x: float, y: float, content: str, anchor: str = "start", size: int = 12
) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-size="{size}"'
    return f"<text {place}>{escape(content)}</text>"


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def gains_in(profile: Json) -> Gains:
    """For each row of the targets group, how many times better than the original each store is."""
    return {
        row["label"]: {
            store: row["baseline"]["median"] / row[store]["median"]
            for store in BARS
            if row[store]
        }
        for row in profile["rows"]
        if row["group"] == "targets" and row["baseline"]
    }


def chart(profile: str, gains: Gains) -> str:
    """Bars that grow from 1 on a logarithmic axis, so that twice and half look equally long."""
    powers = [0.0] + [
        math.log2(gain) for row in gains.values() for gain in row.values()
    ]
    low, high = math.floor(min(powers) - 0.5), math.ceil(max(powers) + 0.1)
    bottom = TOP + ROW_HEIGHT * len(gains)

    def x_of(gain: float) -> float:
        return LABEL_WIDTH + PLOT_WIDTH * (math.log2(gain) - low) / (high - low)

    title = f"Times better than NeoGraph 0.12.1's store ({profile})"
    shapes = [box(0, 0, WIDTH, bottom + 30, "#fff"), text(16, 28, title, size=16)]
    for place, (store, (name, colour)) in enumerate(BARS.items()):
        if any(store in row for row in gains.values()):
            shapes += [
                box(16 + 190 * place, 44, 12, 12, colour),
                text(34 + 190 * place, 54, name),
            ]
    for tick in (2.0**power for power in range(low, high + 1)):
        colour = "#24292f" if tick == 1 else "#d8dee4"
        shapes.append(box(x_of(tick), TOP - 6, 1, bottom - TOP + 6, colour))
        shapes.append(text(x_of(tick), bottom + 16, f"{tick:g}", "middle"))
    for place, (label, row) in enumerate(gains.items()):
        top = TOP + ROW_HEIGHT * place
        shapes.append(text(LABEL_WIDTH - 12, top + BAR_HEIGHT, label, "end"))
        for bar, (store, gain) in enumerate(row.items()):
            left, right = sorted((x_of(1), x_of(gain)))
            y = top + (BAR_HEIGHT + 1) * bar
            shapes.append(box(left, y, right - left, BAR_HEIGHT, BARS[store][1]))
            shapes.append(text(right + 4, y + BAR_HEIGHT - 1, f"{gain:.1f}", size=10))
    frame = (
        f'viewBox="0 0 {WIDTH} {bottom + 30}" font-family="sans-serif" fill="#24292f"'
    )
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {frame}><title>{escape(title)}</title>'
    return "\n".join([opening, *shapes, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "results", type=Path, help="a file written by the benchmark's --json"
    )
    parser.add_argument(
        "--svg", type=Path, help="where to write the first profile's chart"
    )
    arguments = parser.parse_args()
    try:
        report = json.loads(arguments.results.read_bytes())
        print(markdown(report))
        first = report["profiles"][0]
        if arguments.svg and (gains := gains_in(first)):
            arguments.svg.write_text(chart(first["profile"], gains), encoding="utf-8")
        elif arguments.svg:
            print(
                "No chart: no row of the targets group ran on both stores.",
                file=sys.stderr,
            )
    except (OSError, ValueError) as error:
        parser.exit(1, f"cannot report on {arguments.results}: {error}\n")
    except (LookupError, TypeError):
        parser.exit(
            1, f"{arguments.results} was not written by the benchmark's --json\n"
        )


if __name__ == "__main__":
    main()
