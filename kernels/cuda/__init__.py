"""CUDA schedules and their launchers. All memory is allocated by CuPy."""
