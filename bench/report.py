"""Turns the benchmark's JSON into Markdown tables, on standard output, and an SVG chart."""

from __future__ import annotations

import argparse
import json
import sys
from collections import defaultdict
from itertools import groupby
from pathlib import Path
from typing import Any

from chart import chart, headline_rows

Json = dict[str, Any]


def amount(value: float, unit: str = "microseconds") -> str:
    if unit == "bytes":
        return f"{value / 1e3:,.0f} kB" if value < 1e7 else f"{value / 1e6:,.1f} MB"
    return f"{value:,.0f} µs" if value < 10_000 else f"{value / 1e3:,.1f} ms"


def cell(figure: Json | None, unit: str, with_p99: bool = True) -> str:
    if figure is None:
        return ""
    median = amount(figure["median"], unit)
    if unit == "bytes" or not with_p99:
        return median
    return f"{median} ({amount(figure['p99'])})"


def verdict(row: Json) -> list[str]:
    ratio = ""
    if "ratio" in row:
        ratio = f"{row['ratio']:.2f}x {'as much' if row['at_most'] else 'better'}"
    if row["target"] is None:
        return [ratio, ""]
    target = f"{'at most' if row['at_most'] else 'at least'} {row['target']:g}"
    if "met" in row:
        target += ": met" if row["met"] else ": **missed**"
    return [ratio, target]


def table(rows: list[Json]) -> str:
    peers = [
        peer for peer in rows[0]["peers"] if any(row["peers"][peer] for row in rows)
    ]
    lines = [
        [
            "Work",
            "Against",
            "Baseline",
            "neograph-pg",
            "Ratio",
            "Target",
            *peers,
            "Flags",
        ],
        ["---", "---", "--:", "--:", "--:", "---", *("--:" for _ in peers), "---"],
    ]
    for row in rows:
        compared = [cell(row[side], row["unit"]) for side in ("baseline", "ours")]
        others = [cell(row["peers"][peer], row["unit"], False) for peer in peers]
        flags = ", ".join(row["flags"])
        lines.append(
            [row["label"], row["against"], *compared, *verdict(row), *others, flags]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def shortfalls(rows: list[Json]) -> list[str]:
    """A paragraph for the missed targets, and one for each kind of flag."""
    labels = defaultdict(list)
    for row in rows:
        missed = [] if row.get("met", True) else ["Target missed"]
        for flag in missed + row["flags"]:
            labels[flag].append(row["label"])
    return [f"**{flag}:** {'; '.join(labels[flag])}." for flag in sorted(labels)]


def markdown(report: Json) -> str:
    legend = "Each figure is a median, with the p99 in brackets."
    parts = [" ".join([report["setup"], legend, *report["notes"]])]
    for profile in report["profiles"]:
        parts.append(f"### {profile['profile']}")
        parts.append(
            f"The floor: a bare round trip takes {amount(profile['round_trip']['median'])}, "
            f"and a bare durable insert {amount(profile['durable_insert']['median'])}."
        )
        parts += shortfalls(profile["rows"])
        for group, rows in groupby(profile["rows"], lambda row: row["group"]):
            parts += [f"#### {group}", table(list(rows))]
    return "\n\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "results", type=Path, help="a file written by the benchmark's --json"
    )
    parser.add_argument(
        "--svg", type=Path, help="where to write the chart of headline rows"
    )
    arguments = parser.parse_args()
    try:
        report = json.loads(arguments.results.read_bytes())
        print(markdown(report))
        rows = headline_rows(report)
        if arguments.svg and rows:
            arguments.svg.write_text(chart(rows), encoding="utf-8")
        elif arguments.svg:
            print("No chart: no headline row ran on both stores.", file=sys.stderr)
    except (OSError, ValueError) as error:
        parser.exit(1, f"cannot report on {arguments.results}: {error}\n")
    except (LookupError, TypeError):
        parser.exit(
            1, f"{arguments.results} was not written by the benchmark's --json\n"
        )


if __name__ == "__main__":
    main()
