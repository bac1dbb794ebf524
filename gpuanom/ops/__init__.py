"""Array mathematics, written once against the array API."""
