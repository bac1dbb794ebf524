"""A results folder, which gets its files only when all of them are complete."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ...errors import GpuanomError, OutputError

SCORES, OVERVIEW, SEARCHED = "score.tif", "overview.jpg", "searched.geojson"
CSV, GEOJSON, GPKG, REPORT = "contacts.csv", "contacts.geojson", "contacts.gpkg", "report.html"
SPECTRA = "spectra.csv"
PEAKS = "peaks.npz"
RECORD, SURVEY_RECORD = "run.json", "survey.json"

# What a GIS keeps beside the files that it has opened would be stale after a new run.
LISTS = (f"{GPKG}-wal", f"{GPKG}-shm", CSV, GEOJSON, GPKG)
CHOSEN = (*LISTS, SPECTRA, REPORT, RECORD)  # all that depends on the threshold
RESULTS = (f"{SCORES}.aux.xml", f"{SCORES}.ovr", SCORES, PEAKS, OVERVIEW, SEARCHED, *CHOSEN)
MERGED = (*LISTS, SEARCHED, SURVEY_RECORD)

_STAGED = "partial-"
_KEPT = "kept-"
_MOVES = "publication.json"
_MOVES_OF_0_1 = "moves.json"
_WAITS_AT_ONCE = 4


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Raise the system's errors as one line."""
    try:
        yield
    except GpuanomError:
        raise
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise OutputError(
            f"cannot write to {error.filename or folder}: {cause or error}"
        ) from error


def refuse_to_replace(folder: Path, names: Sequence[str]) -> None:
    if len(names) == 1 and (folder / names[0]).exists():
        raise OutputError(f"{folder / names[0]} exists; use --overwrite to replace it")
    if any((folder / name).exists() for name in names):
        raise OutputError(f"{folder} holds earlier results; use --overwrite to replace them")


@contextmanager
def publishing(folder: Path, names: Sequence[str], overwrite: bool) -> Iterator[Path]:
    """A private folder to write in. On success its files replace `names` in `folder`, in order.

    Other files in `folder` are the user's, and are left alone.
    """
    kept = () if overwrite else names
    with writing_to(folder):
        refuse_to_replace(folder, kept)
        with _made(folder), tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as private:
            yield Path(private)
            refuse_to_replace(folder, kept)
            for name in names:
                if (written := Path(private, name)).exists():
                    _sync(written)
                    written.replace(folder / name)
                else:
                    (folder / name).unlink(missing_ok=True)


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """Make a folder, and take it away again if it is new and stays empty."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def workspace_of(folder: Path) -> Path:
    return folder.with_name(f".unfinished-{folder.name}")


class Workspace:
    """The hidden folder of the one run that may write to `folder`. It outlasts a crash."""

    def __init__(self, folder: Path, path: Path) -> None:
        self.folder, self.path = folder, path

    def staged(self, name: str) -> Path:
        """Where to write the file that `publish` will call `name`."""
        return self.path / f"{_STAGED}{name}"

    def kept(self, name: str) -> Path:
        """Like `staged`, for a file that a later run carries on with after a crash or interrupt."""
        return self.path / f"{_KEPT}{name}"

    def publish(self, names: Sequence[str], *, finishing: bool = False) -> None:
        """Replace all of `names`. If this is cut short, the next run to come by completes it.

        Each comes from its staged file, or else from its kept one; with neither, it is removed.
        `finishing` ends the job: the last step of the publication empties the workspace.
        """
        sources = {name: self._source(name) for name in names}
        new = {name: source for name, source in sources.items() if source}
        plan = {"sources": sources, "finishing": finishing}
        self.staged(_MOVES).write_text(json.dumps(plan), encoding="utf-8")
        _together(_sync, [self.staged(_MOVES), *(self.path / source for source in new.values())])
        for name in new:
            # Freeing a large file takes a while, which must not fall between two of the moves.
            with suppress(OSError):
                self.staged(f"earlier-{name}").hardlink_to(self.folder / name)
        self.folder.mkdir(exist_ok=True)
        self.staged(_MOVES).replace(self.path / _MOVES)
        try:
            self._move()
        except KeyboardInterrupt:
            self._move()
            raise

    def write(self, name: str, text: str) -> None:
        """Keep a small file in the workspace, whole or not at all; a power cut may blank it."""
        self.staged(name).write_text(text, encoding="utf-8")
        self.staged(name).replace(self.path / name)

    def clear(self) -> None:
        _together(Path.unlink, self.path.iterdir())

    def _source(self, name: str) -> str | None:
        return next((x.name for x in (self.staged(name), self.kept(name)) if x.exists()), None)

    def _move(self) -> None:
        if (earlier := self.path / _MOVES_OF_0_1).exists():
            is_new = json.loads(earlier.read_bytes())
            sources = {name: self.staged(name).name if is_new[name] else None for name in is_new}
            self.write(_MOVES, json.dumps({"sources": sources, "finishing": SCORES in sources}))
            earlier.unlink()
        moves = self.path / _MOVES
        if not moves.exists():
            return
        plan = json.loads(moves.read_bytes())
        self.folder.mkdir(exist_ok=True)
        for name, source in plan["sources"].items():
            final = self.folder / Path(name).name
            if source is None:
                final.unlink(missing_ok=True)
            elif (written := self.path / Path(source).name).exists():
                written.replace(final)
        if plan["finishing"]:
            _together(Path.unlink, set(self.path.iterdir()) - {moves})
        moves.unlink()

    def _drop_staged(self) -> None:
        if not any((self.path / name).exists() for name in (_MOVES, _MOVES_OF_0_1)):
            _together(Path.unlink, self.path.glob(f"{_STAGED}*"))


@contextmanager
def claimed(folder: Path, *, shared: bool = False) -> Iterator[Workspace]:
    """The workspace of a results folder; or, after a wait, of the `shared` folder above them."""
    path = folder / ".unfinished" if shared else workspace_of(folder)
    lock = path.with_name(path.name.replace("unfinished", "lock", 1))
    workspace = Workspace(folder, path.absolute())  # or GDAL could take ``zip:a`` for a URL
    with writing_to(folder), ExitStack() as stack:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(FileLock(lock, timeout=-1 if shared else 0))
        except Timeout:
            raise OutputError(f"another run is writing to {folder}") from None
        try:
            path.mkdir(exist_ok=True)
            workspace._move()
            workspace._drop_staged()
            yield workspace
        finally:
            with suppress(OSError):
                workspace._drop_staged()
                path.rmdir()  # unless it holds tiles
            with suppress(OSError):
                lock.unlink()  # while it is held; whoever waited on it then makes another


def _together(wait: Callable[[Path], None], paths: Iterable[Path]) -> None:
    """A disk takes little longer over several requests than over one."""
    with ThreadPoolExecutor(_WAITS_AT_ONCE) as pool:
        list(pool.map(wait, paths))


def _sync(path: Path) -> None:
    """A network disk may say only now that it is full."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
