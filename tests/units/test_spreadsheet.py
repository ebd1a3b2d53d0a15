import csv

import pytest

from connectors.common import spreadsheet

FORMULAS = ["=1+1", "+49 30 1234", "-2+3", "@SUM(A1)", " =1", '"=1', "\uff1d1"]
CONVERTED = ["007", "4111111111111111", "1e5", "1-2", "3/4", "1.10", "12:30", "MARCH1", "1 Okt 2027", "5%", "TRUE"]
PLAIN = ["1037", "0", "A-1037", "Müller, Eva", 'a "b"', "a@example.com", "May", "order 5", '{"a":-1}', ""]


def cell(text):
    return next(csv.reader([spreadsheet.lines([[text, 1]], ",")]))[0]


@pytest.mark.parametrize("text", FORMULAS + CONVERTED)
def test_text_that_a_spreadsheet_would_calculate_or_convert_is_marked_as_text(text):
    assert cell(text) == f"'{text}"


@pytest.mark.parametrize("text", PLAIN)
def test_other_text_is_left_as_it_is(text):
    assert cell(text) == text


@pytest.mark.parametrize("separator", [",", ";"])
def test_no_formula_begins_where_a_spreadsheet_with_the_other_separator_splits(separator):
    line = spreadsheet.lines([["a;=1", "b,=2", "c\r\n=3", "\t=4", 'd;"=5']], separator)
    cells = line.replace(",", ";").split(";")
    assert line.count("\n") == 1 and not any(text.lstrip('" ').startswith("=") for text in cells)


def test_a_cell_is_no_longer_than_excel_takes():
    assert 30_000 < len(cell("x" * 40_000)) < 32_767
