import json
import random
import subprocess

import pytest

from scaffolder.apps.command_line import CommandLine
from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Command

SHOW = r"printf '%s\0' "
PIECES = [*"'\"`$\\ \n\t;&|<>*?()#~é-", "$(touch ran)", "`touch ran`", "${HOME}", "{{a}}", "$1"]


def printed(command, inputs, folder):
    words, stdin = CommandLine.of(command, inputs).for_case(json.dumps(inputs).encode())
    return subprocess.run(words, input=stdin, cwd=folder, capture_output=True).stdout.decode()


def test_a_value_arrives_as_it_is_whatever_quotes_are_around_it(tmp_path):
    forms = {
        "{{a}}": "%s",
        '"{{ a }}"': "%s",
        "'{{a}}'": "%s",
        "--to={{a}}.": "--to=%s.",
        '"it\'s {{a}}"': "it's %s",
        "'say \"{{a}}\\'": 'say "%s\\',
        '"$(printf %s. {{a}})"': "%s.",
        "\"$( (printf %s. '{{a}}') ){{a}}\"": "%s.%s",
        '"$((1 + 1))${none:-x}{{a}}"': "2x%s",
    }
    rng = random.Random(1)
    for _ in range(25):
        value = "".join(rng.choices(PIECES, k=rng.randrange(8)))
        shown = printed(Command(run=SHOW + " ".join(forms)), {"a": value}, tmp_path)
        assert shown.split("\0")[:-1] == [each.replace("%s", value) for each in forms.values()]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("run", "stdin", "inputs", "shown"),
    [
        ("cat", "text", {"message": "a\nb"}, "a\nb"),
        ("cat", "message", {"message": [1, "é"]}, '[1, "é"]'),
        ("echo {{to}}; cat", "text", {"to": 2, "body": "hi"}, "2\nhi"),
        ("echo {{to}} $#; cat", None, {"to": "fr"}, "fr 0\n"),
        ("echo {{to}}; cat", "json", {"to": "fr"}, 'fr\n{"to": "fr"}\n'),
        ("cat", None, {"to": "fr"}, '{"to": "fr"}\n'),
        ("TO={{to}} sh -c 'echo $TO $1' sh {{to}}", None, {"to": "fr"}, "fr fr\n"),
    ],
)
def test_standard_input_holds_what_the_plan_says(tmp_path, run, stdin, inputs, shown):
    assert printed(Command(run=run, stdin=stdin), inputs, tmp_path) == shown


@pytest.mark.parametrize(
    "run",
    [
        "{{a}}",
        "cat x | env A=1 {{a}}",
        "eval echo {{a}}",
        "bash -lc 'tool {{a}}'",
        "uv run python -c \"print('{{a}}')\"",
        "echo `tool {{a}}`",
        "echo $(( {{a}} + 1 ))",
        "cat <<END\nsay {{a}}\nEND",
    ],
)
def test_an_input_is_refused_where_it_would_be_run(run):
    with pytest.raises(ScaffoldError, match="could be run"):
        CommandLine.of(Command(run=run), ["a"])


@pytest.mark.parametrize("run", ["python tool.py -c {{a}}", "grep -e {{a}}", "llm -p {{a}}"])
def test_a_programs_own_flags_are_not_taken_for_code(run):
    assert CommandLine.of(Command(run=run), ["a"]).arguments == ["a"]


@pytest.mark.parametrize(
    ("run", "stdin", "said"),
    [
        ("tool {{a}}", None, "`b` never reaches"),
        ("tool", "text", "which input"),
        ("tool {{a}}", "c", "not an input"),
    ],
)
def test_an_input_that_would_be_lost_is_refused(run, stdin, said):
    with pytest.raises(ScaffoldError, match=said):
        CommandLine.of(Command(run=run, stdin=stdin), ["a", "b"])
