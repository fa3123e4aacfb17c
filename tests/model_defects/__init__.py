"""Kernels of real models' operators, written in several right ways and with reported defects."""
