"""How ONNX's operators spell the contracts. Nothing here imports onnx.

The records are in `operators/`. Each turns a node into a contract's call, and a call into a node.
"""
