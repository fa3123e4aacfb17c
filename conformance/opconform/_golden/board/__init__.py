"""Cases as whole memory images, guards included, for a driver in C to call a kernel on."""
