"""The public functions on arrays: they check their input, choose a backend and deliver."""
