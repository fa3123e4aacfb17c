"""`cfunc:FILE.so`: plain C functions, each called as one line of a bindings file says.

`tokens`, `expressions` and `prototypes` read that file. `binding` sets a prototype against its
contract. For each call, `geometry` and `arguments` then find what to pass, or why nothing will do.
"""
