"""The one runner: it takes any source through any detector, a tile at a time."""
