"""What the tests share: backends without a GPU, oracles and scenes."""
