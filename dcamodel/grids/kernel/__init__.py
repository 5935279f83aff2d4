"""The compiled twin of the estimate's fixed point, for long sweeps. It loads numba.

Each function solves one lane, and has the name of the one in `model` that it copies. Those are the
ones to read and to change first; `tests/grids/test_compiled.py` fails until the twin follows.
"""
