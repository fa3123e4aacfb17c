"""How other libraries spell the contracts: one record for each foreign function.

The records are in `functions/`, and `registry` collects them. The same record reads a row that
names the function and makes a backend's call. Nothing here imports PyTorch or MXNet.
"""
