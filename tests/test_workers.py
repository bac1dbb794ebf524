"""The worker processes of a large batch of small inputs."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
import rasterio
from rasterio.session import DummySession

from gpuanom.survey.commands import processes

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs process groups")

PRELUDE = "import os, signal, time\nfrom gpuanom.survey.commands import processes\n"


def run(script, folder):
    """The output of a script, once it and every process that it started have ended."""
    (folder / "bin").mkdir()
    (folder / "bin/script.py").write_text(PRELUDE + script)
    command = [sys.executable, "bin/script.py"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with subprocess.Popen(
        command, cwd=folder, env=environment, start_new_session=True, **pipes
    ) as process:
        try:
            return process.communicate(timeout=30)[0]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_a_second_ctrl_c_stops_the_workers(tmp_path):
    script = """
def impatient(_):
    for _ in range(2):
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(0.5)
    time.sleep(100)

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    list(processes.in_processes(impatient, [0], 1))
except KeyboardInterrupt:
    print("interrupted")
"""
    assert run(script, tmp_path) == "interrupted\n"


def test_no_python_file_in_the_current_folder_is_run(tmp_path):
    (tmp_path / "signal.py").write_text("print('a script of the user')")
    script = """
before = dict(os.environ)
print(*processes.in_processes(abs, [-1, -2], 2), os.environ == before)
"""
    assert run(script, tmp_path) == "1 2 True\n"


def test_workers_get_the_callers_gdal_options_and_session():
    class Session(DummySession):  # as an `AWSSession`, which needs boto3
        def get_credential_options(self):
            return {"AWS_ACCESS_KEY_ID": "made up"}

    with rasterio.Env(Session(), GDAL_HTTP_MAX_RETRY=7):
        names = "AWS_ACCESS_KEY_ID", "GDAL_HTTP_MAX_RETRY"
        assert list(processes.in_processes(rasterio.env.get_gdal_config, names, 1)) == [
            "made up",
            7,
        ]
