"""How other libraries spell the contracts."""
