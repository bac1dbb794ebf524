"""``report.html``: one page that needs no network and no other file."""

from __future__ import annotations

import base64
import math
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ...contacts.columns import written
from ...tiling.summary import percent
from ..inputs import display_name
from ..results.run import Run
from . import pictures
from .closeups import Chips

_COLUMNS = ("rank", "score", "row", "col", "lon", "lat", "size_m", "size_px", "near_edge", "id")
_PLOT = (560, 150)
_BARS_TO_A_TICK = 10


def write_report(path: Path, run: Run, contacts: np.ndarray, overview: bytes, chips: Chips) -> None:
    shown = written(contacts[: len(chips.slots)])
    # Where a count or the cap decided, the weakest contact marks the threshold.
    cut = run.threshold
    if len(contacts) and (cut is None or run.capped or len(contacts) == run.top):
        cut = float(contacts["score"][-1])
    data = {
        "shape": run.shape,
        "chip": pictures.CHIP,
        "sheet": pictures.SHEET,
        "columns": [*_COLUMNS, "chip"],
        "rows": list(zip(*(shown[name] for name in _COLUMNS), chips.slots.tolist(), strict=True)),
    }
    page = _template().generate(
        run=run,
        name=display_name(run.input),
        summary=run.summary,
        share=percent(run.searched_pixels, math.prod(run.shape)),
        chips_show=chips.subject,
        cut=cut,
        plot=_plot(cut=cut, **run.distribution),
        overview=_address(overview),
        sheets=map(_address, chips.sheets),
        data=data,
    )
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(page)


@cache
def _template() -> jinja2.Template:
    page, style, script = (
        resources.files(__package__).joinpath(f"report.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.from_string(page, {"style": style, "script": script})


def _address(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def _plot(edges: list[float], counts: list[int], cut: float | None) -> dict[str, Any] | None:
    if not counts:
        return None
    width, height = _PLOT
    across = np.linspace(0, width, len(edges)).round(1)
    decades = math.ceil(math.log10(max(counts) + 1))

    def up(count: float) -> float:
        return round(height * (math.log10(count) + 0.5) / (decades + 0.5), 1) if count else 0

    bars = zip(across, edges, edges[1:], counts, strict=False)
    ticks = zip(across[::_BARS_TO_A_TICK], edges[::_BARS_TO_A_TICK], strict=True)
    return {
        "width": width,
        "height": height,
        "bar": round(width / len(counts) - 1, 1),
        "bars": [(x, up(count), low, high, count) for x, low, high, count in bars if count],
        "ticks": [(x, f"{edge:.3g}") for x, edge in ticks],
        "levels": [(up(10**power), power) for power in range(0, decades + 1, 1 + decades // 6)],
        "cut": None if cut is None else round(float(np.interp(cut, edges, across)), 1),
    }
