"""Matrix Market files, against SciPy's reader and writer."""

import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import spelter
from spelter import sparse

REAL = "%%MatrixMarket matrix coordinate real general\n"


def plain(a):
    return a.toarray() if hasattr(a, "toarray") else a


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("field", ["real", "integer", "pattern"])
@pytest.mark.parametrize("format", ["coordinate", "array"])
def test_each_kind_both_ways(tmp_path, format, field, symmetry):
    rng, path = np.random.default_rng(0), tmp_path / "m.mtx"
    a = rng.normal(0, 50, (9, 9 if symmetry != "general" else 6))
    a = (a * (rng.random(a.shape) < 0.3)).astype(int if field == "integer" else float)
    a = a if symmetry == "general" else a + a.T if symmetry == "symmetric" else a - a.T
    options = {"format": format, "pattern": field == "pattern", "symmetry": symmetry}
    if field == "pattern" and (format == "array" or symmetry == "skew-symmetric"):
        with pytest.raises(ValueError, match=r"cannot be a pattern|skew-symmetric"):
            sparse.matrix(a).write_mtx(path, **options)
        return
    sparse.matrix(a).write_mtx(path, **options)
    expected = (a != 0).astype(float) if field == "pattern" else a
    assert scipy.io.mminfo(path)[3:] == (format, field, symmetry)
    assert_array_equal(plain(scipy.io.mmread(path)), expected, strict=True)
    scipy.io.mmwrite(
        path, a if format == "array" else sp.coo_array(a), field=field, symmetry=symmetry
    )
    m = sparse.read_mtx(path)
    assert_array_equal(m.toarray(), expected, strict=True)
    assert m.nnz == np.count_nonzero(a)


def test_a_file_of_many_blocks_and_its_gzip(tmp_path):
    a, path = sp.random_array((3000, 2000), density=0.02, format="csr", rng=0), tmp_path / "m.mtx"
    sparse.matrix(a).write_mtx(path)
    assert (sparse.read_mtx(path).to_scipy() != a).nnz == 0
    text = path.read_text()
    for damaged, words in [
        (text + "1 1 1\n", "line 120003: there are more"),
        (text[:-30] + "x\n", "line 12000[12]"),
    ]:
        path.write_text(damaged)
        with pytest.raises(spelter.DataError, match=words):
            sparse.read_mtx(path)
    odd = np.array([[np.inf, np.nan, 5e-324, np.float32(0.1)]])
    sparse.matrix(odd).write_mtx(tmp_path / "m.mtx.gz")
    assert gzip.decompress((tmp_path / "m.mtx.gz").read_bytes()).startswith(REAL.encode())
    assert_array_equal(sparse.read_mtx(tmp_path / "m.mtx.gz").toarray(), odd)


def test_files_as_people_write_them(tmp_path):
    text = "\n%%matrixmarket MATRIX Coordinate Real General \n"
    text += "% caf\xe9\n\n 2\t3 3\n%\n2 3 +1.5D+01\n\n1 1 .5\n 2  3 -5."
    for encoding, newline in [("latin-1", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")]:
        (tmp_path / "m.mtx").write_text(text, encoding, newline=newline)
        assert_array_equal(sparse.read_mtx(tmp_path / "m.mtx").toarray(), [[0.5, 0, 0], [0, 0, 10]])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "it is empty"),
        ("1 2 3\n", "line 1: expected a first line"),
        (REAL.replace("real", "complex"), "line 1: complex"),
        (REAL, "ends before the line of its size"),
        (REAL + "2 2\n", "line 2: expected the numbers of rows, columns and entries"),
        (REAL + "2 3000000000 0\n", "line 2: a matrix has at most"),
        (REAL + "2 2 99999999999999\n1 1 1\n", "ends after 1 of the 99999999999999"),
        (REAL + "2 2 1\n%\n0 1 1\n", "line 4: row 0 is out of range"),
        (REAL + "2 2 1\n1 3 1\n", "line 3: column 3 is out of range"),
        (REAL + "2 2 1\n1 1 1,5\n", "line 3: `1,5` is not a number"),
        (REAL + "2 2 1\n1 1 1 000\n", "line 3: expected 3 numbers"),
        (REAL.replace("real", "integer") + "2 2 1\n1 1 1.5\n", "line 3: `1.5` is not an integer"),
        (REAL.replace("general", "symmetric") + "2 3 0\n", "line 2: a symmetric matrix is square"),
        (REAL.replace("general", "skew-symmetric") + "2 2 1\n1 1 1\n", "line 3: the diagonal"),
    ],
)
def test_a_flaw_is_named_with_its_file_and_line(tmp_path, text, words):
    (tmp_path / "bad.mtx").write_text(text)
    with pytest.raises(spelter.DataError, match=f"bad.mtx: .*{words}"):
        sparse.read_mtx(tmp_path / "bad.mtx")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path, m = tmp_path / "m.mtx", sparse.matrix([[1, 2], [0, 1]])
    with pytest.raises(FileNotFoundError):
        sparse.read_mtx(path)
    path.write_text("old")
    with pytest.raises(ValueError, match="not symmetric"):
        m.write_mtx(path, symmetry="symmetric")
    with pytest.raises(ZeroDivisionError):
        m.apply(lambda x: 1 // (int(x) - 2)).write_mtx(path)
    assert [it.read_text() for it in tmp_path.iterdir()] == ["old"]
