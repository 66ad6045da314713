from support.judged_project import MESSAGES

SPLIT = ("  id: id", "  id: id\n  splits: {field: part}")
CASES = "id,message,part\n" + "".join(
    f"m{n},{message},{'holdout' if n % 3 else 'dev'}\n" for n, message in enumerate(MESSAGES)
)


def test_grading_the_holdout_again_is_a_further_look(project):
    project.create(SPLIT, files={"cases.csv": CASES})
    holdout = ("--split", "holdout")
    assert project.run(*holdout)["looks"] == project.run(*holdout)["looks"] == 1
    project.edit(("Is the reply polite?", "Is the reply polite enough?"))
    assert "grade `polite` again" in project.command(*holdout, expect=2).stderr
    assert project.run(*holdout, "--reason", "The question was wrong.")["looks"] == 2
