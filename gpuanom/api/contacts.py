"""`find_contacts`: from scores to a ranked list."""

from __future__ import annotations

import array_api_compat
import numpy as np

from ..contacts.find import SEARCH_TILE, Reader, search
from ..contacts.select import check_selection
from ..core.arrays import Array, namespace
from ..core.window import Shape, Window
from ..errors import InputError, OptionError
from ..inputs.arrays import as_array, loaded
from .inputs import on_host


def find_contacts(
    scores: Array,
    *,
    threshold: float | None = None,
    top: int | None = None,
    separation: int | Shape = 20,
) -> np.ndarray:
    """Find the peaks of a score map, strongest first.

    Parameters
    ----------
    scores : array, ``(rows, cols)``
        NaN means not searched.
    threshold : float, optional
        The least score of a contact. With none, every peak counts.
    top : int, optional
        Keep only this many.
    separation : int or (rows, cols)
        Of two peaks this many pixels apart or less, only the stronger is a contact. The default
        suits sonar targets of the default size; otherwise use the ``target_size``.

    Returns
    -------
    numpy.recarray
        With the fields ``row``, ``col`` and ``score``.

    Examples
    --------
    >>> import numpy as np, gpuanom
    >>> scores = np.zeros((50, 80))
    >>> scores[10, 20], scores[11, 22], scores[40, 60] = 5, 4, 9
    >>> gpuanom.find_contacts(scores, threshold=1).tolist()
    [(40, 60, 9.0), (10, 20, 5.0)]
    """
    whole, read = score_map(scores)
    check_selection(threshold, top)
    separation = separation_in(whole.shape, separation)
    return search(read, whole, whole.split(SEARCH_TILE), separation, threshold, top)


def score_map(scores: Array) -> tuple[Window, Reader]:
    """The extent of a caller's scores, and a way to read them by windows. A GPU's can stay."""
    array = as_array(scores, "scores")
    if len(array.shape) != 2:
        raise InputError(f"scores must have 2 axes, not shape {tuple(array.shape)}")

    def read(window: Window) -> Array:
        piece = loaded(array[window.slices])
        piece = piece if _stays_on_gpu(piece) else on_host(piece, "scores")
        xp = namespace(piece)
        return piece if piece.dtype in (xp.float32, xp.float64) else xp.astype(piece, xp.float64)

    return Window.whole(array.shape), read


def _stays_on_gpu(array: Array) -> bool:
    """The search writes into arrays, which JAX forbids, and CuPy works on its current card."""
    if array_api_compat.is_cupy_array(array):
        import cupy

        return bool(array.device == cupy.cuda.Device())
    on_gpu = hasattr(array, "__cuda_array_interface__")
    return on_gpu and array_api_compat.is_writeable_array(array)


def separation_in(shape: Shape, separation: int | Shape) -> Shape:
    pixels = np.asarray(separation)
    if pixels.dtype.kind not in "iu" or pixels.shape not in ((), (2,)) or pixels.min() < 1:
        raise OptionError(f"separation must be one or two positive integers, not {separation!r}")
    down, across = np.broadcast_to(pixels, 2).clip(max=2 * max(*shape, 1)).tolist()
    return down, across
