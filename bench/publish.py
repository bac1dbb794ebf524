"""Make the table and the chart of docs/performance.md: ``python -m bench.publish RESULTS.json``."""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Row = dict[str, Any]

FORMAT = 1
BEGIN, END = "<!-- results begin -->", "<!-- results end -->"
CHART = "performance.svg"

_COLUMNS = (
    "row", "input", "time", "fastest peer", "speed-up", "floor", "other backends",
    "compile", "peak MB",
)  # fmt: skip


def _time(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def _backend_time(figures: Row) -> str:
    transfer = f" + {_time(figures['transfer'])} transfer" if figures["transfer"] else ""
    return _time(figures["compute"]) + transfer


def row_cells(row: Row) -> list[str]:
    given = "{}x{} {}".format(*row["shape"], row["dtype"]) + ", nodata" * row["nodata"]
    if "error" in row:
        return [row["name"], given, f"FAILED: {row['error']}"]
    (_, default), *others = row["backends"].items()
    peer, speed_up = "no peer", ""
    if row["peers"]:
        name = min(row["peers"], key=row["peers"].get)
        peer, speed_up = f"{name}, {_time(row['peers'][name])}", f"{row['speed_up']:.2f}x"
        if row["speed_up"] < row["target"]:
            speed_up += f", **misses {row['target']:g}x**"
    return [
        row["name"],
        given,
        _backend_time(default),
        peer,
        speed_up,
        _time(row["floor"]) + " (bytes)" * (not row["operations"]) if row["floor"] else "",
        ", ".join(f"{name} {_backend_time(figures)}" for name, figures in others),
        f"{default['compile']:.1f} s" if default["compile"] >= 0.05 else "",
        f"{row['peak_bytes'] / 1e6:.1f}",
    ]


def check_cells(check: Row) -> list[str]:
    if "error" in check:
        return [check["name"], f"FAILED: {check['error']}"]
    missed = ", **missed**" * (check["measured"] > check["most"])
    return [check["what"], f"{check['measured']:.3g}", f"{check['most']:g}{missed}"]


def _table(columns: Iterable[str], rows: Iterable[list[str]]) -> str:
    lines = [columns, ["---" for _ in columns], *rows]
    return "\n".join(f"| {' | '.join(cell.replace('|', '/') for cell in x)} |" for x in lines)


def section(results: Row) -> str:
    machine, rows = results["machine"], results["rows"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    raced = [row for row in rows if row.get("peers")]
    met = sum(row["speed_up"] >= row["target"] for row in raced)
    parts = [
        f"Measured on {machine['cores']} cores of {machine['processor']}, with {versions}.",
        f"Of {len(rows)} rows, {len(raced)} have a peer, and {met} of those meet their target.",
        f"![The speed-up of each function over its fastest peer]({CHART})",
        _table(("start-up", "measured", "at most"), map(check_cells, results["checks"])),
        f"<details><summary>All {len(rows)} rows</summary>",
        _table(_COLUMNS, map(row_cells, rows)),
        "</details>",
    ]
    return "\n\n".join(parts)


def draw(rows: list[Row], path: Path) -> None:
    """A bar for each subject's usual case, and a dot for each of its other rows."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    ratios: dict[str, dict[str, float]] = {}
    for row in rows:
        subject, variation = row["name"].split("/")
        if row.get("peers") and variation not in ("two cores", "numpy backend"):
            ratios.setdefault(subject, {})[variation] = row["speed_up"]
    usual = {subject: found.pop("usual", math.nan) for subject, found in ratios.items()}
    subjects = sorted(usual, key=usual.get)
    figure = Figure(figsize=(7.5, 1.3 + 0.3 * len(subjects)), layout="constrained")
    axes = figure.subplots()
    widths = [usual[subject] - 1 for subject in subjects]
    axes.barh(subjects, widths, left=1, color="#9ecae1", label="the usual case")
    dots = [(ratio, subject) for subject in subjects for ratio in ratios[subject].values()]
    axes.plot([x for x, _ in dots], [y for _, y in dots], ".", color="#08519c", label="other rows")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("speed-up over the fastest peer, on one core")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    with rc_context({"svg.hashsalt": "gpuanom", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def publish(results: Row, page: Path) -> None:
    if results.get("format") != FORMAT:
        raise SystemExit(f"The results are not in format {FORMAT}; run `python -m bench` again.")
    before, _, rest = page.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise SystemExit(f"{page} needs the lines {BEGIN} and {END}.")
    draw(results["rows"], page.with_name(CHART))
    page.write_text(f"{before}{BEGIN}\n\n{section(results)}\n\n{END}{after}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.publish", description=__doc__)
    parser.add_argument("results", type=Path)
    page = Path(__file__).parents[1] / "docs" / "performance.md"
    parser.add_argument("--page", type=Path, default=page)
    options = parser.parse_args()
    publish(json.loads(options.results.read_text()), options.page)


if __name__ == "__main__":
    main()
