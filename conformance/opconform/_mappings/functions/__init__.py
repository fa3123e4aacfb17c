"""The records, by family. Every module here has a list `SPELLINGS`, and is found by itself.

An operator that has the same name and the same order of tensors in PyTorch and aclnn needs no
entry. If one function runs several contracts, a row gets the first that fits, so keep those
contracts in one module and in the order of preference.
"""
