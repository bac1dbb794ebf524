"""`detect`: any number of rasters, each to a results folder."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..api.contacts import check_selection
from ..backend import Backend, select
from ..errors import BatchError, GpuanomError, InputError, OptionError, OutputError
from ..io.reading import Ranges, Reading, ranges
from .inputs import Input, PathLike, find_inputs
from .job import Detection, Settings, run_job
from .lengths import Length


class Observer:
    """Hears how a batch is going. This one ignores it."""

    def planned(self, inputs: Sequence[Input]) -> None: ...

    def progress(self, stage: str, done: int, total: int) -> None: ...

    def finished(self, detection: Detection) -> None: ...

    def failed(self, error: GpuanomError) -> None: ...


def detect(
    path: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    method: str | None = None,
    threshold: float | None = None,
    top: int | None = None,
    bidx: int | Sequence[int] | None = None,
    nodata: float | None = None,
    exclude_wavelengths: Ranges = None,
    exclude_bands: Ranges = None,
    variable: str | None = None,
    band_axis: int | None = None,
    tile_size: int | None = None,
    backend: str | Backend = "auto",
    jobs: int | None = None,
    overwrite: bool = False,
    observer: Observer | None = None,
    **method_options: Any,
) -> list[Detection]:
    """Search rasters, and write ``output/<input stem>/`` for each. This is ``gpuanom detect``.

    Parameters
    ----------
    path : path, or several
        Files that GDAL reads, or folders of them.
    output : path
        The folder for the results.
    threshold : float, optional
        The least score of a contact. The default is the method's own, or none if `top` is given.
    top : int, optional
        Keep only the strongest contacts of each raster.
    bidx : int, or several, optional
        The bands to use, counted from 1.
    nodata : float, optional
        A value that marks missing data, besides any that the file declares.
    exclude_wavelengths, exclude_bands : text, or pairs, optional
        Ranges to leave out, such as ``"1340-1450,1790-1960"``: in nanometres, or counted from 1.
    variable : str, optional
        The array to read from a MATLAB file.
    band_axis : int, optional
        Needed for a 3-D ``.npy`` file. In a MATLAB file it is the last by default.
    overwrite : bool
        Replace earlier results.
    method, tile_size, backend, jobs, **method_options
        As for `score`. ``target_size`` may also be text, in metres (``"2.5m"``) or pixels.

    Returns
    -------
    list of Detection
        With ``input``, ``folder``, ``contacts`` and ``searched_pixels``.

    Raises
    ------
    BatchError
        If some of several inputs failed. The others are finished first, and are in its ``results``.
    """
    check_selection(threshold, top)
    if isinstance(size := method_options.get("target_size"), str):
        method_options["target_size"] = Length.parse(size)
    excluded = ranges(exclude_wavelengths), ranges(exclude_bands)
    reading = Reading(
        [bidx] if isinstance(bidx, int) else bidx, nodata, *excluded, variable, band_axis
    )
    settings = Settings(
        select(backend), method, method_options, threshold, top, reading, tile_size, jobs, overwrite
    )
    inputs, observer = find_inputs(path), observer or Observer()
    observer.planned(inputs)
    results, errors = [], []
    for item in inputs:
        try:
            results.append(run_job(item, Path(output), settings, observer.progress))
        except (InputError, OutputError, OptionError) as error:
            # Only a size in metres makes an option right for one file and wrong for another.
            if isinstance(error, OptionError) and not _depends_on_the_file(settings):
                raise
            errors.append(type(error)(f"{item.given}: {error}"))
            if len(inputs) == 1:
                raise errors[0] from error
            observer.failed(errors[-1])
        else:
            observer.finished(results[-1])
    if errors:
        raise BatchError(results, errors)
    return results


def _depends_on_the_file(settings: Settings) -> bool:
    return getattr(settings.method_options.get("target_size"), "in_metres", False)
