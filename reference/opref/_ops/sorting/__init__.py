"""Sorting, and choosing the largest elements."""
