"""Golden data: raw files for tests that run without Python, and the frozen vectors."""
