"""Files as people save them give the right values, or an error with the cause and the place."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from jshort.tables.encoding import encode, feature
from jshort.tables.reading import read
from jshort.tables.roles import Roles, typed, usable_rows
from tests.cli.conftest import error_of, jshort_command

CLEAN = "size,town,count\n1.5,São Paulo,3\n-2.25,None,10\n1000.5,NA,7\n"
VALUES = {"size": [1.5, -2.25, 1000.5], "town": ["São Paulo", "None", "NA"], "count": [3, 10, 7]}


@pytest.fixture
def file(tmp_path):
    def write(text):
        (path := tmp_path / "table.csv").write_bytes(text if type(text) is bytes else text.encode())
        return path

    return write


def values(path, decimal_comma=False, **roles):
    table = typed(read(path, print, decimal_comma), Roles.of(**roles))
    return table.values[table.features].to_dict("list")


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,\n \n"),
    "spaces": CLEAN.replace(",", " ,\xa0").replace("None", "None  "),
    "unbreakable spaces": CLEAN.replace(" ", "\xa0"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "title": "Survey\n2024,,\n\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "index": "".join(map("{},{}\n".format, ["", 4, 9, 2], CLEAN.splitlines())),
    "spellings": CLEAN.replace("-2.25", "−225E-2").replace("ã", "a\u0303"),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_saved_another_way_has_the_same_values(name, file):
    assert values(file(SAME[name])) == VALUES


def test_decimal_commas_and_parquet_have_the_same_values(file, tmp_path):
    text = CLEAN.replace(",", ";").replace(".", ",").replace("1000", "1.000")
    assert values(file(text), decimal_comma=True) == VALUES
    pd.DataFrame(VALUES, index=[4, 9, 2]).to_parquet(tmp_path / "table.parquet")
    assert values(tmp_path / "table.parquet") == VALUES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",", ";").replace(".", ","), "'size', line 2: '1,5' has a decimal comma"),
        (CLEAN.replace(".", ","), "line 2 has 4 cells, but the header on line 1 has 3"),
        ("\n" + CLEAN.replace("10\n", "ten\n"), "'count', line 4: 'ten' is not a plain number"),
        (CLEAN.replace("10\n", "inf\n"), "line 3: 'inf'"),
        ("a,b\n$5,1\n$7,2\n", "line 2: '$5' is not a plain number"),
        ("a,b\n5 kg,1\n7 kg,2\n", "line 2: '5 kg' is not a plain number"),
        ("a,b\n01/02/2024,1\n03/02/2024,2\n", "line 2: '01/02/2024' is not a date"),
        ("a,b\n10 Jan 2024,1\n3 May 2024,2\n", "line 2: '10 Jan 2024' is not a date"),
        ('a,b\n"7,039.43",1\n5.5,2\n', "line 2: '7,039.43' has a thousands separator"),
        ("a\n" + "unknown\n" * 9 + "1\n2\n3\n4\n5\n", "line 2: 'unknown' is not a plain number"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2 opens a quote"),
        (CLEAN + CLEAN, "line 5 repeats the header"),
        (CLEAN + "Total,,20\n", "line 5 is a row of totals"),
        (CLEAN.replace("count", "size"), "two columns named 'size'"),
        (CLEAN.encode("cp1252"), "is not UTF-8 text (line 2)"),
        (b"PAR1 and no more", "damaged Parquet"),
        ("a,b\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_an_unclear_file_is_refused_with_the_cause_and_the_place(text, message, file):
    assert message in error_of("columns", file(text))


def test_identifiers_are_not_features_unless_asked_for(file):
    i = np.arange(12)
    names = {"n": i[::-1] + 5, "patientId": i // 2, "name": [f"x{k}" for k in i], "one": 1}
    path = file(pd.DataFrame(names | {"paid": i**2, "code": i % 3}).to_csv(index=False))
    assert list(values(path)) == ["paid", "code"]
    asked = values(path, numbers=["n"], categories=["code"])
    assert asked["n"][:2] == [16, 15] and asked["code"][:2] == ["0", "1"]
    assert "it counts the rows" in jshort_command("columns", path).stdout


def test_bands_and_ordinals_are_categories(file):
    expected = {"age": ["18-24", "25-34"], "class": ["1st", "2nd"]}
    assert values(file("age,class\n18-24,1st\n25-34,2nd\n")) == expected


def test_dates_are_days(file):
    assert values(file("day\n1970-01-03\n1970-01-01T13:00:00+01:00\n")) == {"day": [2, 0.5]}


def test_only_features_are_imputed_and_every_dropped_row_is_told(file):
    roles, told = Roles.of(target=["y"], remove_group=["z"]), []
    table = typed(read(file("x,y,z\n1,1,a\nNA,2,b\n9,,a\n9,4,\n2,5,b\n6,5,b\n"), print), roles)
    assert list(usable_rows(table, roles, "drop", print).index) == [2, 6, 7]
    rows = usable_rows(table, roles, "impute", told.append)
    assert told[:2] == [
        "Dropped 1 row (line 4) with no 'y'.",
        "Dropped 1 row (line 5) with no 'z'.",
    ]
    filled, x = np.array([1, 2, 2, 6]), encode([feature("x", "numbers", rows["x"])], rows)
    np.testing.assert_allclose(x[:, 0], (filled - filled.mean()) / filled.std())


def test_help_loads_nothing_heavy():
    script = "import sys, jshort.cli; assert not {'jax', 'pandas', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
