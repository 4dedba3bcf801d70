"""A PSF's table gives the clean file's values, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_gsm._io.psf import read_psf

Y, X = np.indices((5, 7))
PSF = np.exp(-((Y - 2) ** 2) / 2 - (X - 3.3) ** 2 / 5)


@pytest.mark.parametrize("values", [PSF, (999 * PSF).astype(int), PSF[1:4, 2:5]])
@pytest.mark.parametrize("labels", [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sep": "\t", "decimal": ","},
        {"sep": ";", "decimal": ",", "encoding": "utf-8-sig"},
        {"sep": "\t", "encoding": "utf-16"},
        {"sep": " ", "decimal": ","},
        {"quoting": 1, "decimal": ","},
        {"lineterminator": ",\r\n"},
    ],
    ids=str,
)
def test_a_table_that_pandas_wrote_gives_its_values(tmp_path, values, labels, options):
    header, index = map(bool, labels)
    path = tmp_path / "psf.csv"
    pd.DataFrame(values).to_csv(path, header=header, index=index, **options)
    assert_allclose(read_psf(path), values)


@pytest.mark.parametrize(
    "text",
    [
        "My PSF\n\n# A comment\n0.5   2\t0\n3 0.25 1 # Another\n\n",
        "y\\x,-1,0,1\n0, 0.5, 2, 0\n1, 3, 0.25, 1\n",
        "0,-0.1,0,0.1\n-0.05,0.5,2,0\n0.05,3,0.25,1\n",
        ",,,\n,.5,2.,0\n,3,2.5E-01,+1\n,,,\n",
    ],
)
def test_titles_comments_and_labels_are_left_out(tmp_path, text):
    (path := tmp_path / "psf.txt").write_text(text)
    assert_array_equal(read_psf(path), [[0.5, 2, 0], [3, 0.25, 1]])


def test_rs_names_of_rows_and_columns_are_left_out(tmp_path):
    table = pd.DataFrame(PSF, list("12345"), [f"V{i + 1}" for i in range(7)])
    table.to_csv(path := tmp_path / "psf.csv", quoting=2)
    assert_allclose(read_psf(path), PSF)


def lines(*columns):
    return "\n".join(",".join(map(str, row)) for row in zip(*columns, strict=True))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lines(PSF.flat), "one value a line"),
        (lines(range(35), PSF.flat), "one value a line"),
        ("0,25\n0,5\n0,25", "decimal comma"),
        ("x,y,value\n" + lines(X.flat, Y.flat, PSF.flat), "coordinates"),
        (lines(X.ravel() / 10, Y.ravel() / 10, range(9, 44)), "coordinates"),
        ("0,0,0.2\n2,1,0.3\n2,2,0.3\n3,5,0.2", "coordinates"),
        ("0,1,2\n1,4,1\n0,1,0", "labels or values"),
        ("12\t1,024\n7\t998", "thousands"),
        ("0,05,0,1\n0,2,0,4", "Line 1 has '05'"),
        ("0.1,,0.3\n0.1,0.2,0.3", "Line 1 has an empty cell"),
        ("NA,0.2,0.3\n0.1,0.2,0.3", "Line 1 has 'NA'"),
        ("#DIV/0!,0.2\n0.1,0.2", "Line 1 has '#DIV"),
        ("0,1,2,3,4\n5,6,7,8,9", "labels or values"),
        ("0.1,0.2,0.3\n0.1,0.2", "Line 2 has 2 values"),
        ("", "no row of numbers"),
    ],
    ids=range(15),
)
def test_an_ambiguous_or_broken_table_is_refused(tmp_path, text, cause):
    (path := tmp_path / "psf.csv").write_text(text)
    with pytest.raises(ValueError, match=rf"psf\.csv.*{cause}"):
        read_psf(path)
