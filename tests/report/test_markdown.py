import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from scaffolder.measures import Number
from scaffolder.report.markdown import render_markdown
from scaffolder.verdict.decide import decide
from support.tables import measure_of, passing, spoil, two_arms

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def tokens_with(text):
    """The summary of a run with `text` in every place where a user's text can be."""
    run = {"name": text, "notes": [text], "known_gaps": [text]}
    table = two_arms("10", "11", fields={"kind": [text] * 2}, slices=["kind"], run=run)
    spoil(table, "baseline", [1], message=text)
    return PARSER.parse(render_markdown(decide(table, measure_of(metric=Number(text, "correct")))))


def spans(tokens):
    return [child for token in tokens for child in token.children or ()]


def test_the_decision_comes_before_the_numbers():
    text = render_markdown(decide(two_arms(passing(28, 40), passing(36, 40)), measure_of()))
    assert text.startswith("## router: dev split, 40 cases\n\n### Ship candidate: better\n")
    assert "| candidate | 90.0% | 36 of 40 |" in text


@pytest.mark.parametrize(
    "text",
    [
        '{{ total }} {% if """ </script>',
        "<img src=x> &amp; **bold** _it_ ~~no~~",
        "[link](page) ![image](file)",
        "a | b \\| c",
        "# title",
        "12. item",
        "---",
        "[1]: page",
    ],
)
def test_users_text_arrives_unchanged(text):
    tokens = tokens_with(text)
    lines = [
        "".join(child.content for child in token.children) for token in tokens if token.children
    ]
    assert {text, f"kind: {text}", f"1 x {text}", f"Known gap: {text}"} <= set(lines)


@pytest.mark.parametrize("text", ["@octocat", "#12", "https://example.invalid/a", ":tada:"])
def test_what_github_would_link_is_code(text):
    assert {span.type for span in spans(tokens_with(text)) if text in span.content} == {
        "code_inline"
    }


@pytest.fixture(scope="module")
def plain():
    return [token.type for token in tokens_with("plain")]


@settings(max_examples=150)
@given(st.text("`\\|*_[]()<>#@!-+~=&:.1a \n", min_size=1, max_size=12).filter(str.strip))
def test_no_text_adds_markup_or_changes_the_structure(plain, text):
    tokens = tokens_with(text)
    assert {span.type for span in spans(tokens)} <= {"text", "code_inline"}
    assert [token.type for token in tokens] == plain
