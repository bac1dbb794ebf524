"""Compile and link a CUDA kernel with no driver, as its first launch would."""

import re
from contextlib import contextmanager
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

from cuda.bindings import nvjitlink
from gpuanom.kernels.cuda.compiler import lower
from numba.cuda import dispatcher


class Report(NamedTuple):
    float64_instructions: int
    registers: int
    stack_bytes: int
    spilled_bytes: int
    shared_bytes: int
    parameter_bytes: list  # of each parameter of the kernel


@contextmanager
def pretending(capability):
    """Numba asks the driver which card to compile a kernel's callees for."""
    device = SimpleNamespace(compute_capability=capability)
    with (
        mock.patch.object(dispatcher, "get_current_device", return_value=device),
        mock.patch(
            "numba.cuda.cudadrv.devices.get_context", return_value=SimpleNamespace(device=device)
        ),
    ):
        yield


def library_of(kernel, args, capability):
    with pretending(capability):
        return lower(kernel.build(args, capability))


def compile_and_link(kernel, args, capability, library=None):
    """Numba's own code is the same for every card, so one `library_of` serves them all."""
    library = library or library_of(kernel, args, capability)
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

    parameters = re.search(r"\.entry [^(]*\(([^)]*)\)", ptx)[1]
    return Report(
        ptx.count(".f64"),
        most(r"Used (\d+) registers"),
        most(r"(\d+) bytes stack frame"),
        most(r"(\d+) bytes spill"),
        most(r"(\d+) bytes smem"),
        [int(bits) // 8 for bits in re.findall(r"\.param \.[a-z](\d+)", parameters)],
    )
