import numpy as np
import pytest

from scotopic.config.errors import InputError
from scotopic.pipelines.files import read_array

TABLE = [[1234.5, -0.25], [3, 0.001], [7.05, 8], [9, 10]]


@pytest.fixture
def read(tmp_path):
    def read(text, variable=None, encoding="utf-8"):
        (tmp_path / "a.CSV").write_bytes(text.encode(encoding))
        return read_array(tmp_path / "a.CSV", variable).tolist()

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1234.5,-0.25\n3,1e-3\n7.05,8\n9,10",
        "\ufeff1234.5, -.25\r\n3, 0.001\r\n\r\n7.05, 8\r\n9, 10\r\n\r\n",
        "1234.5\t-0.25\r3\t0.001\r7.05\t8\r9\t10\r",
        "  1234.5  -0.25\n     3  0.001\n  7.05      8\n     9     10\n",
        "1234,5 -0,25\n3 0,001\n7,05 8\n9 10\n",
        "sep=;\n1.234,5;-0,25\n3;0,001\n;\n7,05;8\n9;10\n",
        '"1,234.5",-0.25,\n3,0.001,\n7.05,8,\n9,10,\n',
        "2027-01-02 run 3, dark; lid on\nExposure,20000\n\non,off\n1234.5,-0.25\n3,.001\n7.05,8\n9,10\n",
        "# 2 columns\n1234.5,-0.25\n3,0.001\n# lamp changed\n7.05,8\n9,10\n",
        ",0,1\n0,1234.5,-0.25\n1,3,0.001\n2,7.05,8\n3,9,10\n",
        "Nr;Ein;Aus\n1;1 234,5;\u22120,25\n2;3;1E-03\n3;7,05;8\n4;9;10\n",
        "when,on,off,note\n,V,-,\n" + "".join(f"2027-01-02 10:00:00,{a},{b},ok\n" for a, b in TABLE),
        "".join(f"p{number} {a} {b}\n" for number, (a, b) in enumerate(TABLE)),
        ",,\n,on,off\n,1234.5,-0.25\n,3,0.001\n,7.05,8\n,9,10\n",
    ],
)
def test_spellings_of_one_table(read, text):
    assert read(text) == TABLE


def test_one_column_with_decimal_commas_is_not_two_columns(read):
    assert read("12,5\n3,05\n4\n") == [[12.5], [3.05], [4]]
    assert read("317,629\n300,640\n") == [[317, 629], [300, 640]]


def test_a_column_is_chosen_by_its_heading_in_any_code_page(read):
    assert read("t µs,volts\n0.5,1\n0.6,2\n", "volts", "cp1252") == [[1], [2]]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("1,2\n3\n4,5\n6,7\n", "line 2 has 1 values"),
        ("1.5,2\n\n3,\n4,5\n", "line 3: a value is missing"),
        ("1.5,2\n3,4\nTotal,6\n", "line 3: 'Total' is not a number"),
        ("a,b\nabout 1,2\n3,4\n5,6\n", "line 2: 'about 1'"),
        ("1.5,2\n3,4\n5,\n6,\n", "line 3: a value is missing"),
        ('1\n""\n2\n', "line 2: a value is missing"),
        ("#N/A\n1\n2\n", "line 1: '#N/A'"),
        ("1.5O\n1\n2\n", "line 1: '1.5O'"),
        ("1,5;2,5\n3.25;4\n", "line 2: '3.25' has another decimal mark"),
        ("a;b\n1.234;987\n", "line 2: '1.234' could have three decimals or a thousands separator"),
        ("120,5\n131,2\n", "one number with a decimal comma or two"),
        ("a,b\n", "no line of numbers"),
    ],
)
def test_doubt_is_refused_with_its_place(read, text, problem):
    with pytest.raises(InputError, match=problem):
        read(text)


def test_utf_16_is_refused_by_name(read):
    with pytest.raises(InputError, match="save it as UTF-8"):
        read("1,2\n", encoding="utf-16")


def test_nan_is_passed_on(read):
    assert np.isnan(read("nan\n1\n")).tolist() == [[True], [False]]
