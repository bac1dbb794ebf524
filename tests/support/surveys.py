"""Looking at results folders, and running the command line in a process of its own."""

import csv
import json
import subprocess
import sys


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def run_record(folder):
    return json.loads((folder / "run.json").read_text())


def assert_same_results(found, expected):
    for name in ("score.tif", "contacts.csv", "overview.jpg", "searched.geojson", "report.html"):
        assert (found / name).read_bytes() == (expected / name).read_bytes(), name


def in_a_process(prelude, *arguments):
    """Run Python statements, and then the command line."""
    script = f"import os, sys, gpuanom.cli\n{prelude}\nsys.exit(gpuanom.cli.run(sys.argv[1:]))"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)
