import json


def test_the_table_holds_what_the_verdict_counts_for_a_short_circuit(make_eval):
    app = "def answer(question): return None if question == 'q0' else {'text': 'a' + question[1:]}"
    columns = "output is not None\n    same: output.text == case.answer\n    good: correct and same"
    plan = [("output == case.answer", columns), ("value: correct", "value: good")]
    shop = make_eval(app=app, count=4, plan=plan)
    assert shop.run()["arms"]["candidate"]["numbers"]["right"]["value"] == 3 / 4
    rows = map(json.loads, shop.command("export", expect=0).stdout.splitlines())
    assert [row["good"] for row in rows if row["arm"] == "candidate"] == [False, True, True, True]
