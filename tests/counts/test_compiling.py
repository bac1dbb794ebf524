"""A new size of image or tile must find every CUDA kernel that it needs compiled already."""

from unittest import mock

import pytest

import gpuanom

from ..support import fake_cupy
from ..support.counting import counted_gpu
from ..support.methods import EVERY_METHOD, ON_ONE_BAND, scene, strongest


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_a_new_size_compiles_nothing(method):
    def compiled_for(shape, **options):
        from gpuanom.kernels.cuda.target import Kernel, flatten

        seen = set()

        def note(kernel, blocks, *args):
            kinds = []
            flatten(args, fake_cupy.ndarray, [], kinds)
            seen.add((kernel.schedule, *kinds))

        with counted_gpu() as gpu, mock.patch.object(Kernel, "launch", note):
            scores = gpuanom.score(gpu.array(scene(method, shape)), method, band_axis=0, **options)
            strongest(scores, method)
        return seen

    unit = 4 if method in ON_ONE_BAND else 1
    first = compiled_for((48 * unit, 64 * unit))
    assert first
    assert compiled_for((37 * unit + 1, 91 * unit + 3)) <= first
    assert compiled_for((75 * unit, 41 * unit), tile_size=40 * unit) <= first
