import json
from unicodedata import normalize

from support.repos import write


def test_the_table_holds_what_the_verdict_counts_for_a_short_circuit(make_eval):
    app = "def answer(question): return None if question == 'q0' else {'text': 'a' + question[1:]}"
    columns = "output is not None\n    same: output.text == case.answer\n    good: correct and same"
    plan = [("output == case.answer", columns), ("value: correct", "value: good")]
    shop = make_eval(app=app, count=4, plan=plan)
    assert shop.run()["arms"]["candidate"]["numbers"]["right"]["value"] == 3 / 4
    rows = map(json.loads, shop.command("export", expect=0).stdout.splitlines())
    assert [row["good"] for row in rows if row["arm"] == "candidate"] == [False, True, True, True]


def exported(shop):
    lines = shop.command("export", expect=0).stdout.splitlines()
    rows = (json.loads(line, parse_float=str) for line in lines)
    return [row for row in rows if row["arm"] == "candidate"]


def test_decimals_reach_every_kind_of_column_and_a_scorers_nan_is_named(make_eval):
    app = """
        from decimal import Decimal
        def answer(question): return [Decimal("0.10"), Decimal("0.20")]
    """
    scorers = """
        def total(case, output): return sum(output).quantize(output[0])
        async def undefined(case, output): return float("nan")
    """
    columns = """sum(output) == 0.3
    own: sum(output)
    total: {function: "scorers:total", type: float}
    undefined: {function: "scorers:undefined", type: float}"""
    shop = make_eval(app=app, count=2)
    write(shop.folder, {"scorers.py": scorers})
    shop.replan(("output == case.answer", columns))
    shop.run()
    row = exported(shop)[0]
    assert (row["correct"], row["own"], row["total"]) == (True, "0.3", "0.3")
    assert row["output"] == ["0.10", "0.20"]
    assert "it gave NaN" in row["error"]


def test_decomposed_text_is_scored_as_composed_and_the_app_gets_it_as_written(make_eval):
    whole, apart = "café", normalize("NFD", "café")
    columns = f'output == case.answer and output.endswith("{apart}")'
    where = f"""value: correct, where: 'case.answer == "{whole}"'"""
    plan = [("output == case.answer", columns), ("value: correct", where)]
    shop = make_eval(app="def answer(question): return question", plan=plan)
    write(shop.folder, {"cases.csv": f"id,question,answer\na,{whole},{apart}\nb,{apart},{whole}\n"})
    assert shop.run()["arms"]["candidate"]["numbers"]["right"]["value"] == 1
    rows = [(row["output"], row["correct"]) for row in exported(shop)]
    assert rows == [(whole, True), (apart, True)]
