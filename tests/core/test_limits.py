"""Impossible sizes are refused at once, by a process that has little memory or time to spare."""

import json
import struct
import subprocess
import sys
import zlib

import h5py
import numpy as np
import pytest
import tifffile
from scipy.io import savemat

from ..support.scenes import write

pytest.importorskip("resource")

ENVI = "ENVI\nsamples = {}\nlines = {}\nbands = {}\ndata type = 1\n"
VRT = '<VRTDataset rasterXSize="{0}" rasterYSize="{0}"><VRTRasterBand band="1"/></VRTDataset>'
CAPPED = """
import json, os, resource, sys, time, numpy as np, gpuanom
from gpuanom import chip_glrt, detect, evaluate, lsw_spectrum, score, train
image, outcomes = np.ones((9, 9)), {}
def huge(*shape): return np.broadcast_to(np.float32(1), shape)
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for call in json.load(sys.stdin):
    started = time.process_time()
    try:
        outcome = f"gave {eval(call)}"
    except Exception as error:
        outcome = f"{isinstance(error, gpuanom.GpuanomError)} {error}"
    outcomes[call] = outcome, time.process_time() - started
print(json.dumps(outcomes))
"""
FILES = {
    "wide.vrt": "claims 2,000,000,000 x 2,000,000,000 pixels",
    "large.vrt": "250 gigapixels",
    "strip.tif": "blocks of",
    "bands.tif": "has 5000 bands",
    "claims.png": "cannot be read",
    "claims.npy": "cut short",
    "negative.npy": "no pixels",
    "claims.mat": "more than its format can hold",
    "sparse.mat": "claims 1,000,000,000",
    "short.hdr": "expected 1000000000000000 bytes, but found 5000",
    "classes.hdr": "expected 10000 bytes, but found 5000",
    "deep.hdr": "has 5000 bands",
    "digits.hdr": "samples as a whole number",
    "spaces.hdr": "bands as a whole number",
    "braces.hdr": "bands as a whole number",
}
CALLS = {f"detect({name!r}, 'out')": words for name, words in FILES.items()} | {
    "train('a.tif', 'large.txt')": "larger than 256 MB",
    "train('a.tif', 'long.txt')": "more than 1,000,000 lines",
    "train('a.tif', 'wide.vrt')": "claims",
    "evaluate(huge(9000, 9000), [[0, 0, 9000, 9000]])": "more than 50,000,000 pixels",
    "score(image, model='large.txt')": "larger than 256 MB",
    "score(huge(10**6, 10**6))": "gigapixels",
    "score(huge(10**6, 9, 9), band_axis=0)": "has 1000000 bands",
    "score(image, 'ar-arch', basis=huge(7, 9, 10**4, 10**4))": "512 pixels a side",
    "score(image, 'ar-arch', levels=99)": "1 to 8",
    "score(image, 'ar-arch', ar_order=10**4)": "to 16",
    "score(image, target_size=1e-3)": "between 5 and 500",
    "score(image, 'semip', target_size=10**6)": "1 and 50",
    "score(image, 'local-rx', ring_width=10**6)": "1 to 50",
    "chip_glrt(image, huge(10**9, 3, 3))": "4096 chips",
    "lsw_spectrum(image, levels=99)": "1 to 14",
    "lsw_spectrum(image, window=10**9)": "1025",
}


def write_headers(folder):
    for name, text in {
        "short": ENVI.format(10**6, 10**6, 1000),
        "classes": ENVI.format(100, 100, 1) + "class lookup = {0, 0, 0}\n",
        "deep": ENVI.format(1, 1, 5000),
        "digits": ENVI.format("9" * 5000, 1, 1),
        "spaces": "ENVI\n" + " " * 3_000_000,
        "braces": "ENVI\n" + "a = {\n" * 500_000,
    }.items():
        (folder / f"{name}.hdr").write_text(text)
        (folder / f"{name}.img").write_bytes(bytes(5000))
    (folder / "wide.vrt").write_text(VRT.format(2 * 10**9))
    (folder / "large.vrt").write_text(VRT.format(10**6))
    for name, shape in {"claims": (10**9, 10**9), "negative": (-5, 7)}.items():
        with (folder / f"{name}.npy").open("wb") as file:
            header = {"shape": shape, "descr": "<f4", "fortran_order": False}
            np.lib.format.write_array_header_1_0(file, header)


def write_images(folder):
    write(folder / "a.tif", np.ones((9, 9), "u1"))
    write(folder / "bands.tif", np.ones((5000, 1, 1), "u1"))
    tifffile.imwrite(folder / "strip.tif", np.ones((9, 9), "f4"), compression="zlib")
    with tifffile.TiffFile(folder / "strip.tif", mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages.first.tags[tag].overwrite(100_000, dtype=4)
    png = write(folder / "claims.png", np.ones((9, 9), "u1"), driver="PNG").read_bytes()
    header = b"IHDR" + struct.pack(">II", 400_000, 400_000) + png[24:29]
    (folder / "claims.png").write_bytes(
        png[:12] + header + zlib.crc32(header).to_bytes(4) + png[33:]
    )
    savemat(folder / "claims.mat", {"a": np.ones((7, 9))})
    sizes = struct.pack("=ii", 7, 9), struct.pack("=ii", 10**9, 10**9)
    (folder / "claims.mat").write_bytes((folder / "claims.mat").read_bytes().replace(*sizes))
    with h5py.File(folder / "sparse.mat", "w", userblock_size=512) as file:
        stored = file.create_dataset("a", (10**9, 10**9), "f4", chunks=(9, 9))
        stored.attrs["MATLAB_class"] = np.bytes_("single")
    with (folder / "sparse.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def test_each_is_refused_at_once_in_one_line(tmp_path, monkeypatch):
    write_headers(tmp_path)
    write_images(tmp_path)
    (tmp_path / "long.txt").write_text("0 .5 .5 .1 .1\n" * 1_000_001)
    with (tmp_path / "large.txt").open("wb") as file:
        file.truncate(1 << 31)
    monkeypatch.setenv("GPUANOM_BACKEND", "numpy")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread reserves memory
    printed = subprocess.check_output(
        [sys.executable, "-c", CAPPED], input=json.dumps([*CALLS]), cwd=tmp_path, text=True
    )
    wrong = {
        call: (outcome, seconds)
        for call, (outcome, seconds) in json.loads(printed).items()
        if not (outcome.startswith("True") and CALLS[call] in outcome)
        or "\n" in outcome
        or seconds > 5
    }
    assert not wrong, json.dumps(wrong, indent=1)
