"""Compile and link a CUDA kernel with no driver, as its first launch would."""

import re
from typing import NamedTuple

from cuda.bindings import nvjitlink
from gpuanom.kernels.cuda.ahead import without_a_card
from gpuanom.kernels.cuda.compiler import lower

_OLDEST = 7, 5


class Report(NamedTuple):
    float64_instructions: int
    registers: int
    stack_bytes: int
    spilled_bytes: int
    shared_bytes: int
    parameter_bytes: list  # of each parameter of the kernel


def library_of(kernel, args, capability):
    with without_a_card(capability):
        return lower(kernel.build(args, capability))


def compile_and_link(kernel, args, capability, library=None):
    """Numba's own code is the same for every card, so one `library_of` serves them all."""
    library = library or library_of(kernel, args, capability)
    ptx = library.get_asm_str(_OLDEST)  # whose types and parameters do not depend on the card
    lto = library.get_ltoir(capability)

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
