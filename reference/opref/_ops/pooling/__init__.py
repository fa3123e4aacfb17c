"""Maxima, means and norms of windows."""
