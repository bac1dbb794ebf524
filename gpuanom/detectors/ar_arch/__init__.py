"""The wavelet AR-ARCH detector."""
