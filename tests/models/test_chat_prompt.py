"""Prompt files and placeholders, held against the languages that they come from."""

import json
from contextlib import suppress

import jinja2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import Chat
from scaffolder.models.chat_files import read_prompt_file
from scaffolder.models.chat_prompt import ChatPrompt
from scaffolder.models.chat_template import Template
from scaffolder.models.thinking import without_thinking


def sent(text, name="p.txt", **inputs):
    return ChatPrompt.read(Chat(user=name), lambda _: text.encode(), ()).messages(inputs)


def turns(*pairs):
    return [{"role": role, "content": content} for role, content in pairs]


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("{{a}}, {{ b c }} and {{{a}}}", "{{b c}}, 2 and {{b c}}"),
        ('{{a}} as {"x": {"y": {a}}}', '{{b c}} as {"x": {"y": {a}}}'),
        ('{"x": {{b c}}}', '{"x": 2}'),
        ('{a} as {{"x": 1}}', '{{b c}} as {"x": 1}'),
        ('{b c} as {"x": {"y": 1}}', '2 as {"x": {"y": 1}}'),
        ("{a} costs ${b c}", "{{b c}} costs $2"),
        ("${{b c}}", "$2"),
        ("Sort ${b c} as {{}} or $${b c}", "Sort 2 as {{}} or $2"),
        ("Sort {# a {{note}} #}{{b c}}", "Sort 2"),
        ("# Title {#top}\n{{b c}} is $5, {a: 1} and x^{{n}^2}", None),
        ('{b c} as {{"a": "a", "b": {{"a": 1}}}}', '2 as {"a": "a", "b": {"a": 1}}'),
    ],
)
def test_placeholders_are_filled_once(text, filled):
    [message] = sent(text, **{"a": "{{b c}}", "b c": "2"})
    assert message["content"] == (filled or text.replace("{{b c}}", "2"))


@pytest.mark.parametrize("beside", ["{{ask}} ", "{ask} ", "${ask} ", ""])
@pytest.mark.parametrize(
    "text",
    [
        *("{{ (ask | load).tone }}", "{{ ask | upper }}", "{{.ask}}", "{{$ask}}", "{{- ask -}}"),
        *("{% if ask %}", "{%\nif x\n%}", "{#- note -#}", "{ask!s}", "{ask:>9}", "{ask[0]}"),
        *("{ask.text}", "${ask.trim()}", "%(ask)s", "<%= @ask %>", "{ask:.2f}"),
    ],
)
def test_another_language_is_refused(text, beside):
    with pytest.raises(ValueError, match="no input fills"):
        sent(beside + text, ask="x")


@pytest.mark.parametrize(
    "text", ['{{ x | default: "a" }}', "{{! note }}", '{{role "system"}}', "{{ f({a: 1}) }}"]
)
def test_a_tag_is_refused_though_it_names_no_input(text):
    with pytest.raises(ValueError, match="no input fills"):
        sent("{{ask}} " + text, ask="x")


@pytest.mark.parametrize(
    "text", ["$ask", "[[ask]]", "<<ask>>", "{{...}}", '{{"ask": 1}}', "{{\n  why, what\n}}"]
)
def test_what_may_be_plain_text_is_sent_and_listed(text):
    assert sent("{{ask}} " + text, ask="x") == turns(("user", f"x {text}"))
    template = Template(["{{ask}} " + text], ["ask"])
    assert template.braced_words + template.doubled_braces == [text]


def test_a_long_gap_after_braces_is_read():
    text = "{{" + " " * 200_000 + "."
    assert sent(text, ask="x") == turns(("user", text))


WORDS = ["Say ", "it", ".", "\n", " $5 ", " # ", '"k": ', "100% "]
LANGUAGES = {
    "jinja": (
        "{{ ask }}",
        ["{{n}}", "{# x #}", "{{ n | upper }}", "{% if n %}y{% endif %}", "{{ n ~ ask }}", " {} "],
        lambda text, values: jinja2.Template(text).render(values),
    ),
    "format": (
        " {ask} ",
        [" {n} ", '{{"a": 1}}', "{n!r}", "{n:>4}", "{n[0]}", "${n} ", " {{ }} "],
        lambda text, values: text.format(**values),
    ),
}


@pytest.mark.parametrize("language", LANGUAGES)
@settings(max_examples=150, deadline=None, derandomize=True)
@given(data=st.data())
def test_a_prompt_is_filled_as_its_language_would_or_refused(language, data):
    first, pieces, render = LANGUAGES[language]
    text = "A" + first + "".join(data.draw(st.lists(st.sampled_from(WORDS + pieces)))) + "."
    values = {"ask": "{{n}} {n}", "n": "seven"}
    with suppress(ValueError):
        assert sent(text, **values)[0]["content"] == render(text, values)


TALK = turns(("system", "Sort it."), ("user", "Hi: {{ask}}"))
YAML = "- role: system\n  content: Sort it.\n- role: user\n  content: 'Hi: {{ask}}'\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.json", json.dumps(TALK, indent=2)),
        ("p.txt", "\ufeff" + json.dumps(TALK, indent=2).replace("\n", "\r\n")),
        ("P.JSON", json.dumps({"model": "m", "messages": TALK})),
        ("p.json", '[["System", "Sort it."], ["human", "Hi: {ask}"]]'),
        ("p.jsonl", "\n".join(map(json.dumps, TALK))),
        ("p.jsonl", json.dumps({"messages": TALK})),
        ("p.yaml", YAML),
        ("p.prompt.yml", f"name: Sort\nmessages:\n{YAML}"),
        ("p.prompty", "---\nname: Sort\n---\nsystem:\nSort it.\n\nuser:\nHi: {{ask}}\n"),
        ("p.toml", "messages = [['system', 'Sort it.'], ['user', 'Hi: {{ask}}']]"),
    ],
)
def test_a_list_of_messages_is_sent_as_its_turns(name, text):
    asked = 'a "quote"\nand a line'
    assert sent(text, name, ask=asked) == turns(("system", "Sort it."), ("user", f"Hi: {asked}"))


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("p.json", '[{"role": "user", "content": {{ask}}}]', "not valid JSON"),
        ("p.md", '[{"role": "user", "content": "a"},]', "not valid JSON"),
        ("p.json", '[{"role": "user", "parts": ["a"]}]', "message 1 of p.json has no `content`"),
        ("p.json", '[["user", "a"], {"type": "placeholder"}]', "message 2 of p.json has no role"),
        ("p.yaml", "- system: Sort it.\n- user: Hi", "has no role"),
        ("p.yaml", "_type: prompt\ntemplate: Sort it.", "under `template`"),
        ("p.yaml", "- role: user\n  content: {{ask}}", "line 2"),
        ("p.yaml", "- role: system\n  content: a\n  role: user", "twice"),
        ("p.md", "---\nmodel: [a\n---\nSort it.", "front matter"),
        ("p.py", "def prompt(context): ...", "is not run"),
    ],
)
def test_a_file_that_cannot_be_sent_as_meant_is_refused(name, text, says):
    with pytest.raises(ScaffoldError, match=says):
        sent(text, name, ask="x")


@pytest.mark.parametrize(
    ("text", "body", "settings"),
    [
        ("---\r\ntitle: A\r\ntemperature: 0\r\n---\r\n\r\nSort.", "Sort.", {"temperature": "0"}),
        ("+++\nseed = 1\n+++\nSort.\n---\na: b\n---", "Sort.\n---\na: b\n---", {"seed": 1}),
        ("---\nYou sort tickets.\n---\nSort.", None, {}),
        ('{"task": "Sort.", "rules": ["a"]}', None, {}),
        ("System:\nSort.", None, {}),
    ],
)
def test_front_matter_is_not_prompt_and_prose_is(text, body, settings):
    file = read_prompt_file("p.md", text.encode(), "system")
    assert (file.messages, file.settings) == (turns(("system", body or text)), settings)


@pytest.mark.parametrize("form", [list, json.dumps])
def test_a_conversation_is_sent_without_its_old_prompt_and_its_answer(form):
    talk = turns(*((role, role) for role in ("user", "assistant", "user")))
    prompt = ChatPrompt(system=turns(("system", "Facts: {{facts}}")), user_input="talk")
    row = [*turns(("system", "Old.")), *talk, *turns(("assistant", "Right."))]
    for given_talk in (talk, [each | {"weight": 0} for each in row]):
        system, *rest = prompt.messages({"talk": form(given_talk), "facts": {"city": "Genève"}})
        assert (system["content"], rest) == ('Facts: {"city": "Genève"}', talk)


@pytest.mark.parametrize("cell", ["[{'role': 'user', 'content': 'Hi'}]", [{"role": "agent"}]])
def test_a_broken_conversation_is_never_sent_as_text(cell):
    with pytest.raises(ValueError, match="conversation"):
        ChatPrompt(user_input="talk").messages({"talk": cell})


@pytest.mark.parametrize(
    ("name", "data", "kind"),
    [
        ("a.png", b"\xff\xd8\xff\xe0", "image/jpeg"),
        ("a.jpg", b"RIFF\n\0\0\0WEBPVP8", "image/webp"),
        ("a", b"%PDF-1.4", "application/pdf"),
        ("a.bmp", b"BM", "image/bmp"),
    ],
)
def test_a_files_type_is_that_of_its_bytes(tmp_path, name, data, kind):
    (tmp_path / name).write_bytes(data)
    prompt = ChatPrompt(user_input="scan", attached=["scan"])
    assert f"data:{kind};" in json.dumps(prompt.messages({"scan": tmp_path / name}))


@pytest.mark.parametrize(
    ("reply", "prompt", "answer"),
    [
        ("\n<think>a</think>b", "", "b"),
        ("a</think>b <think>c", "", "b <think>c"),
        ("[THINK]a[/THINK]b", "", "b"),
        ("<|channel|>analysis<|message|>a<|channel|>final<|message|>b", "", "b"),
        ("<think>a, and then", "", ""),
        (
            "<think>a</think><reasoning>b</reasoning>",
            "Use <reasoning>.",
            "<reasoning>b</reasoning>",
        ),
        ("<thinking>a</thinking>b", "Reason in <thinking> tags.", None),
        ("Models write <think>a</think> first.", "", None),
    ],
)
def test_thinking_is_left_out_unless_it_was_asked_for(reply, prompt, answer):
    assert without_thinking(reply, prompt) == (reply if answer is None else answer)
