"""The records, by family. Every module here has a list `OPERATORS`, and is found by itself.

If one ONNX operator has several contracts, a node gets the first that takes it, so keep those
records in one module and in the order of preference.
"""
