"""CLINC150 (Larson et al., 2019; CC BY 3.0), written and labelled by crowd workers."""

import csv
import json

from scaffolder.generate.starter.bundled_examples import build_example
from support.commands import run_eval, scaffold

DATA = """\
data:
  cases: sampled.csv
  inputs: [message]
  labels: [route]
  category: route
  diagnostic: true
  control: case.route == "none"
  source: {sampled: {from: CLINC150}}

"""


def save(path, rows):
    """Messages that open with the same three words are one family."""
    with path.open("w", newline="", encoding="utf-8") as file:
        named = ((text, route, " ".join(text.split()[:3])) for text, route in rows)
        csv.writer(file).writerows([("message", "route", "opening"), *named])


def test_real_messages_go_from_traces_to_a_holdout_verdict(public_data, model_hub, tmp_path):
    rows = json.loads((public_data / "clinc150" / "data_full.json").read_text())
    banking = json.loads((public_data / "clinc150" / "domains.json").read_text())["banking"]
    plan = build_example("ticket-router", tmp_path / "app")
    folder, text = plan.parent, plan.read_text()
    plan.write_text(text[: text.index("data:\n")] + DATA + text[text.index("credentials:") :])
    controls = [(message, "none") for message, _ in rows["oos_test"][:110]]
    save(folder / "traces.csv", [row for row in rows["train"] if row[1] in banking] + controls)

    sample = "traces.csv --input message --category route --family opening --each 15"
    scaffold("cases", "sample", *sample.split(), "--out", "sampled.csv", cwd=folder, expect=0)
    scaffold("cases", "split", "--by", "opening", cwd=folder, expect=0)
    scaffold("generate", plan, cwd=folder, expect=0)
    flags = "--json", "--concurrency", "1", "--split"
    dev, holdout = (
        json.loads(run_eval(folder, *flags, split).stdout)["comparisons"]["candidate"]
        for split in ("dev", "holdout")
    )
    assert holdout["low"] > 0
    assert abs(holdout["gains"]["dev"]["change"]["delta"] - dev["delta"]) < 1e-5
    assert not holdout["gains"]["overfitted"]
