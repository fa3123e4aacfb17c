"""Moved to `opnative.aclnn`."""
