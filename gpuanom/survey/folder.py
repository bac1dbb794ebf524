"""A results folder, which gets its files only when all of them are complete."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import GpuanomError, OutputError

SCORES, CSV, GEOJSON, RECORD = "score.tif", "contacts.csv", "contacts.geojson", "run.json"

# Statistics and overviews that a GIS keeps beside the scores would be stale after a new run.
RESULTS = (f"{SCORES}.aux.xml", f"{SCORES}.ovr", SCORES, CSV, GEOJSON, "spectra.csv", RECORD)


@contextmanager
def publishing(folder: Path, names: Sequence[str], overwrite: bool) -> Iterator[Path]:
    """A private folder to write in. On success its files replace `names` in `folder`, in order.

    Other files in `folder` are the user's, and are left alone.
    """

    def refuse_to_replace() -> None:
        if not overwrite and any((folder / name).exists() for name in names):
            raise OutputError(f"{folder} holds earlier results; use --overwrite to replace them")

    try:
        refuse_to_replace()
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as private:
            yield Path(private)
            refuse_to_replace()
            folder.mkdir(exist_ok=True)
            for name in names:
                if (written := Path(private, name)).exists():
                    written.replace(folder / name)
                else:
                    (folder / name).unlink(missing_ok=True)
    except GpuanomError:
        raise
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise OutputError(
            f"cannot write to {error.filename or folder}: {cause or error}"
        ) from error
