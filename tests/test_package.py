"""The package as a whole: its layers, its imports, its exports and its examples."""

import doctest
import os
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

import gpuanom

from .conftest import ROOT


def sources():
    for path in [*(ROOT / "gpuanom").rglob("*.py"), *(ROOT / "kernels").rglob("*.py")]:
        parts = path.relative_to(ROOT).with_suffix("").parts
        yield path, parts if parts[0] == "gpuanom" else ("gpuanom", *parts)


def python(script, **environment):
    command = [sys.executable, "-W", "error", "-c", script]
    return subprocess.check_output(command, text=True, env={**os.environ, **environment}).strip()


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {".".join(parts[:-1]) for _, parts in sources()}


@pytest.mark.parametrize("extra", ["cuda12", "cuda13"])
def test_no_cupy_is_allowed_whose_sort_hides_a_lack_of_memory(extra):
    """The runner splits a tile only on an error; see github.com/cupy/cupy/issues/9894."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    (cupy,) = (Requirement(line) for line in extras[extra] if line.startswith("cupy"))
    assert list(cupy.specifier.filter(["14.0.1", "14.1.0"])) == ["14.1.0"]


def test_importing_loads_nothing_heavy():
    heavy = "{'numba', 'cupy', 'rasterio', 'dask', 'scipy'}"
    assert python(f"import sys, gpuanom.cli; print({heavy} & set(sys.modules))") == "set()"


def test_the_numpy_backend_needs_no_numba():
    script = """
import sys
sys.modules["numba"] = sys.modules["cupy"] = None
import numpy as np, gpuanom, gpuanom.backend
print(gpuanom.backend.select().name, gpuanom.score(np.ones((60, 60))).max() < 1e-3)
"""
    assert python(script, GPUANOM_BACKEND="auto") == "numpy True"


@pytest.mark.parametrize("features", ["", "+avx,+avx2,+fma"], ids=["128 bits", "256 bits"])
def test_kernels_agree_on_narrower_vectors(features):
    from llvmlite.binding import get_host_cpu_features

    if not all(get_host_cpu_features().get(name[1:]) for name in features.split(",") if name):
        pytest.skip("this processor has no AVX2")
    script = """
import numpy as np, gpuanom
image = np.random.default_rng(0).gamma(8, size=(131, 150))
fused, plain = (gpuanom.score(image, backend=name) for name in ("numba", "numpy"))
print(np.abs(fused - plain).max() < 1e-3)
"""
    assert python(script, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=features) == "True"


@pytest.mark.parametrize("name", gpuanom.__all__)
def test_each_export_is_documented_and_its_examples_run(name):
    exported = getattr(gpuanom, name)
    assert exported.__doc__
    for example in doctest.DocTestFinder().find(exported, name, globs={}):
        assert doctest.DocTestRunner().run(example).failed == 0


def test_the_command_line_leaves_other_libraries_importable(tmp_path):
    script = f"""
import sys, warnings, gpuanom.cli
warnings.simplefilter("ignore", PendingDeprecationWarning)  # rasterio's own
sys.argv = ["gpuanom", "demo", "-o", {str(tmp_path)!r}]
try:
    gpuanom.cli.main()
except SystemExit as stop:
    print(stop.code, "pyogrio" in sys.modules, "pandas" in sys.modules)
import pandas
"""
    assert python(script).endswith("0 True False")
