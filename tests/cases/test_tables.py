import datetime

import openpyxl
import pytest

CLEAN = 'case_id,message,route\nt1,"Hi, there",cards\nt2,Café,loans\n'
ROWS = [
    {"case_id": "t1", "message": "Hi, there", "route": "cards"},
    {"case_id": "t2", "message": "Café", "route": "loans"},
]
AS_SAVED = {
    "byte-order mark": "\ufeff" + CLEAN,
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "semicolons": "case_id;message;route\nt1;Hi, there;cards\nt2;Café;loans",
    "tabs": "case_id\tmessage\troute\nt1\tHi, there\tcards\nt2\tCafé\tloans\n",
    "title": "Support cases, March\nMessage\n\n" + CLEAN,
    "separator hint": "sep=,\n" + CLEAN,
    "empty rows": "\n,,\n" + CLEAN.replace("cards\n", "cards\n\n , ,\n") + ",,\n",
    "header spelling": CLEAN.replace("case_id,message,route", " Case ID ,MESSAGE,Route "),
    "spaces after commas": 'case_id, message, route\nt1, "Hi, there", cards\nt2, Café, loans\n',
    "lined up": "case_id ; message ; route\nt1      ; Hi, there ; cards \nt2      ; Café ; loans",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "header repeated": CLEAN.replace("t2", "case_id,message,route\nt2"),
}


@pytest.mark.parametrize("text", AS_SAVED.values(), ids=AS_SAVED)
def test_a_table_as_people_save_it_gives_the_clean_result(load, text):
    assert [case.fields for case in load(text, id="case_id", reads=["route"])] == ROWS


def test_cells_reach_the_app_as_they_were_typed(load):
    cells = ["00420", "None", "NA", "1.10", " padded ", "'-v' fails", "x" * 200_000]
    assert [case.inputs["message"] for case in load("\n".join(["message", *cells]))] == cells


def test_a_stray_space_does_not_make_a_second_label(load):
    cases = load("message,route\na,cards\na ,cards \nb, indented\n", reads=["route"])
    assert [case.get("route") for case in cases] == ["cards", "cards", " indented"]
    assert cases[1].inputs == {"message": "a "}


def test_a_row_with_a_cell_too_many_is_an_error_on_its_real_line(fault):
    rule, line, said = fault('message,route\n"two\nlines",cards\nHi, there,cards\n')
    assert (rule, line) == ("ragged-row", 4)
    assert "double quotes" in said


@pytest.mark.parametrize("row", ["Hi, there,", "Hi"])
def test_columns_never_shift_into_or_out_of_an_empty_cell(fault, row):
    assert fault(f"message,route\na,b\n{row}\n")[:2] == ("ragged-row", 3)


def test_an_unclosed_quote_is_reported_where_it_opens(fault):
    rule, line, said = fault('message,route\na,b\n"oops,c\nd,e\n')
    assert (rule, line) == ("case-file-unreadable", 3)
    assert "never closed" in said


def test_tab_separated_text_with_no_quoting_keeps_its_quotes(load):
    (case,) = load('message\troute\n"Stop" he said\tcards\n', "cases.tsv")
    assert case.inputs == {"message": '"Stop" he said'}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_the_plan_names_it(load, fault, encoding):
    rule, _, said = fault(CLEAN.encode(encoding))
    assert rule == "case-file-unreadable"
    assert all(word in said for word in ("cases.csv", "UTF-8", "data.encoding"))
    assert [case.fields for case in load(CLEAN.encode(encoding), encoding=encoding)] == ROWS


def test_two_columns_for_one_field_are_ambiguous(fault):
    assert "columns 1 and 2" in fault("Message,MESSAGE\na,b\n")[2]


def test_dotted_headers_nest(read):
    found = read("Input.Question,meta.genre\nWhy?,myth\n", inputs={"q": "input.question"})
    assert found.cases[0].fields == {"input": {"question": "Why?"}, "meta": {"genre": "myth"}}
    assert found.fields == ["input", "input.question", "meta", "meta.genre"]


@pytest.mark.parametrize("row", ["Total,,", "Total,,12", "see the wiki,,", ",,(euros)"])
def test_a_note_or_a_total_is_not_scored_as_a_case(fault, row):
    text = f"id,message,amount\n1,a,12\n{row}\n"
    assert fault(text, labels=["amount"] * (row == "Total,,12"))[:2] == ("missing-field", 3)


def test_an_empty_input_with_an_answer_is_a_case(load):
    assert load("message,route\na,b\n,none\n", reads=["route"])[1].inputs == {"message": ""}


def workbook(path, merge=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if merge:
        sheet.merge_cells(merge)
    book.save(path / "cases.xlsx")


def test_a_workbook_gives_the_text_that_it_shows_and_row_numbers(tmp_path, load):
    cells = [3, 0.1 + 0.2, "00420", True, datetime.datetime(2026, 3, 1), "#N/A"]
    rows = [[], ["Cases"], [None, "Message"], *([None, cell] for cell in cells)]
    workbook(tmp_path, notes=[["Read me"]], cases=rows)
    cases = load(None, "cases.xlsx")
    texts = ["3", "0.3", "00420", "true", "2026-03-01", "#N/A"]
    assert [(case.line, case.inputs["message"]) for case in cases] == list(enumerate(texts, 4))


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path, load):
    workbook(tmp_path, merge="B2:B3", cases=[["message", "route"], ["a", "cards"], ["b"]])
    assert [case.get("route") for case in load(None, "cases.xlsx")] == ["cards", "cards"]


def test_two_sheets_of_cases_are_ambiguous(tmp_path, fault):
    workbook(tmp_path, old=[["message"], ["a"]], new=[["message"], ["b"]])
    assert "`old` and `new`" in fault(None, "cases.xlsx")[2]


def test_formulas_that_were_never_calculated_are_not_read_as_empty(tmp_path, fault):
    workbook(tmp_path, cases=[["message", "control"], ["a", "=1=1"]])
    rule, line, said = fault(None, "cases.xlsx", control="control")
    assert (rule, line) == ("case-file-unreadable", 2)
    assert "B2" in said


def test_a_stray_cell_far_away_is_refused_before_the_sheet_is_filled_in(tmp_path, fault):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"], book.active["XFD1048576"] = "message", "a", "x"
    book.save(tmp_path / "cases.xlsx")
    assert fault(None, "cases.xlsx")[0] == "case-too-large"


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("cases.csv", "Here you are:\n```csv\nmessage,team\na,b\n```\n", 5),
        ("cases.csv", "```\r\nmessage\r\na\r\n```", 4),
        ("cases.txt", "| message | team |\n|---|:---:|\n| a | b |\n", 2),
        ("cases.jsonl", '```json\n{"message": "a"}\n```\n', 1),
    ],
)
def test_markdown_from_a_chat_is_named(fault, name, text, line):
    _, at, said = fault(text, name)
    assert (at, "Markdown" in said) == (line, True)


def test_a_fence_inside_a_cell_is_text(load):
    assert load('message\n"```\nx\n```"\n')[0].inputs["message"] == "```\nx\n```"


@pytest.mark.parametrize(
    ("cell", "meant"),
    [
        *{"2E+00": 2, "-1.5e1": -15, "1.20E+02": 120, "1e6": 10**6}.items(),
        *{"1.23457E+11": "rounded", "2.5E+00": "whole", "9E+30": "64 bits"}.items(),
    ],
)
def test_a_whole_number_may_have_an_exponent_unless_digits_were_lost(load, fault, cell, meant):
    text, types = f"message\n{cell}\n", {"message": "int"}
    if isinstance(meant, int):
        assert load(text, types=types)[0].inputs["message"] == meant
    else:
        assert meant in fault(text, types=types)[2]
