"""A ctypes binding for CANN's aclnn C interface."""
