"""What NumPy's functions and methods need to know of a query's rows, by their names.

One that is in no set here gets evaluated columns.
"""

# The functions and methods that read no number from an array's shape, apart from `mean` and its
# like, for which the array library asks the query.
BLIND = frozenset(
    """
    all any amax amin append argmax argmin around array asanyarray asarray ascontiguousarray
    asfortranarray astype atleast_1d atleast_2d atleast_3d clip column_stack concat concatenate
    copy count_nonzero cumprod cumsum dot dstack einsum empty_like expand_dims flatten fliplr
    full_like hstack inner isclose matmul matrix_transpose max mean min moveaxis nan_to_num nanmax
    nanmean nanmin nanprod nanstd nansum nanvar norm ones_like outer permute_dims polyval prod ptp
    ravel real round select stack std sum swapaxes tensordot transpose var vdot vecdot vector_norm
    vstack where zeros_like float32 float64 int32 int64
    """.split()  # noqa: SIM905
)
# These are blind to an extent that they are given, too.
RESHAPING = ("broadcast_to", "reshape")
SHAPED = frozenset(("empty", "full", "ones", "zeros", *RESHAPING))
# These need the number of rows, but may still run within the query.
COUNTING = frozenset(
    """
    allclose array_equal average corrcoef cov delete flip hsplit insert isin pad repeat result_type
    split squeeze tile
    """.split()  # noqa: SIM905
)
WRITERS = frozenset(("fill", "partition", "put", "resize", "setfield", "setflags", "sort"))
LAZY = BLIND | SHAPED | COUNTING
