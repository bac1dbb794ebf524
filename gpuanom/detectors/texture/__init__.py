"""Patches whose wavelet spectrum is unusual."""
