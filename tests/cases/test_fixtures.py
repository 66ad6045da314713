import pytest

from scaffolder.cases.loader import read_cases
from scaffolder.experiment import Cases


def test_a_path_becomes_the_files_text_and_part_of_the_key(tmp_path, read):
    (path := tmp_path / "long one.txt").write_text("First")
    before = read("message\n@./long one.txt\n")
    path.write_text("Second")
    after = read(None)
    assert after.cases[0].inputs == {"message": "Second"}
    assert after.cases[0].key != before.cases[0].key
    assert after.fixtures_used == {path}


def test_other_text_that_starts_with_an_at_sign_stays_text(load):
    cases = load("message,author\n@support help,@ada.l\n@@a/b.txt,\n@ada,\n")
    assert [case.inputs["message"] for case in cases] == ["@support help", "@a/b.txt", "@ada"]
    assert cases[0].get("author") == "@ada.l"


def test_a_fixture_may_hold_a_declared_type(tmp_path, load):
    (tmp_path / "a.json").write_text("[1]")
    assert load("message\n@a.json\n", types={"message": "json"})[0].inputs == {"message": [1]}


def test_a_missing_fixture_is_reported_at_its_case_or_in_the_plan(fault):
    assert fault("message\na\n@gone.txt\n")[:2] == ("missing-fixture", 3)
    assert fault("message\na\n", fixtures=["gone"])[:2] == (
        "missing-fixture",
        ("data", "fixtures", 0),
    )


@pytest.mark.parametrize("name", ["../private.txt", "link.txt", ".env", "keys.env", "cases.csv"])
def test_a_case_reads_a_private_file_only_if_the_plan_lists_it(tmp_path, name):
    (folder := tmp_path / "eval").mkdir()
    for path in (tmp_path / "private.txt", folder / ".env", folder / "keys.env"):
        path.write_text("private")
    (folder / "link.txt").symlink_to(tmp_path / "private.txt")
    (folder / "cases.csv").write_text(f"message\n@{name}\n")
    given = {"files": ["cases.csv"], "inputs": {"message": "message"}}
    refused = read_cases(Cases(**given), folder)
    assert [problem.rule for problem in refused.problems] == ["missing-fixture"]
    assert refused.cases[0].inputs == {"message": f"@{name}"}
    allowed = read_cases(Cases(**given, fixtures=[name]), folder)
    assert allowed.cases[0].inputs == {"message": (folder / name).read_text()}
