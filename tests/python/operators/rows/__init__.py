"""One module for each family of operators. See `table.py` for how to write a row.

A module lists its rows in `ROWS`. It may also map the operators that can have no row to the reason, in `EXEMPT`.
"""
