"""Compile and link a CUDA kernel with no driver, as its first launch would."""

import re
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

from cuda.bindings import nvjitlink
from numba.cuda import dispatcher


class Report(NamedTuple):
    float64_instructions: int
    registers: int
    stack_bytes: int
    spilled_bytes: int
    shared_bytes: int


def compile_and_link(kernel, args, capability):
    jitted = kernel._dispatcher
    types = tuple(jitted.typeof_pyval(arg) for arg in args)
    device = SimpleNamespace(compute_capability=capability)
    with (
        mock.patch.object(dispatcher, "get_current_device", return_value=device),
        mock.patch(
            "numba.cuda.cudadrv.devices.get_context", return_value=SimpleNamespace(device=device)
        ),
    ):
        library = dispatcher._Kernel(kernel.schedule, types, **jitted.targetoptions).library
        ptx, lto = library.get_asm_str(capability), library.get_ltoir(capability)

    options = ["-arch=sm_{}{}".format(*capability), "-lto", "-verbose", "-Xptxas=-v", "-no-cache"]
    linker = nvjitlink.create(len(options), options)
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.LTOIR, lto, len(lto), "kernel")
        nvjitlink.complete(linker)
        log = bytearray(nvjitlink.get_info_log_size(linker))
        nvjitlink.get_info_log(linker, log)
    finally:
        nvjitlink.destroy(linker)

    def most(pattern):
        return max(map(int, re.findall(pattern, log.decode())), default=0)

    return Report(
        ptx.count(".f64"),
        most(r"Used (\d+) registers"),
        most(r"(\d+) bytes stack frame"),
        most(r"(\d+) bytes spill"),
        most(r"(\d+) bytes smem"),
    )
