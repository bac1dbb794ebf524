"""Fused hot loops, installed as ``gpuanom.kernels``.

The modules here hold each loop's arithmetic once, written against `lanes`. ``cpu/`` and
``cuda/`` hold only schedules: which lanes run when, and where their data waits.
"""
