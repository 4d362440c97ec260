"""The library's errors as exceptions."""


class QueryError(ValueError):
    """A query is wrong: its syntax, a name or a type."""

    __module__ = "spelter"


class ColumnNotFoundError(QueryError, KeyError):
    """A table has no column of this name."""

    __module__ = "spelter"
    __str__ = QueryError.__str__


class DataError(ValueError):
    """A file or an Arrow table cannot be read or written."""

    __module__ = "spelter"


class MissingFileError(DataError, FileNotFoundError):
    """There is no such file or folder."""

    __module__ = "spelter"


class ComputeError(ArithmeticError, ValueError):
    """A query could not go on with its data: an overflow, or a cast that failed."""

    __module__ = "spelter"


def exception(kind: str, report: str) -> BaseException:
    if kind == "Fault":
        from spelter._kernel import errors

        return errors.exception(report, None) or ComputeError(report)
    if kind == "OutOfMemory":
        return MemoryError(report)
    cause = report.partition("\n")[0]
    if kind == "Data":
        is_missing = "no such file" in cause.lower()
        return MissingFileError(report) if is_missing else DataError(report)
    is_missing = cause.startswith("there is no column")
    return ColumnNotFoundError(report) if is_missing else QueryError(report)
