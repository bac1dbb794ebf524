"""CPU schedules. Kernels are serial and release the GIL; threads go over bands or tiles."""
