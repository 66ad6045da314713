from check.harness import JUDGED, cases, fails, passes

HUMAN = "measure.columns.polite.human"
LABELLED = JUDGED | {HUMAN: "{file: labels.csv, reason: reason}"}


def asking(question, sees="[message]"):
    column = "measure.columns.polite"
    return JUDGED | {f"{column}.judge": f'"{question}"', f"{column}.sees": sees}


def labels(count, reason="curt", header="Output,Label,Reason"):
    rows = "".join(f"c{n},Go away,fail,{reason}\n" for n in range(count))
    return {"labels.csv": f"Case ID,{header}\n{rows}" + "c1,Hello,,\n" * 60}


PAIRWISE = JUDGED | {
    "measure.columns.polite": '{compare: "Which reply is more polite?", sees: [message]}',
    "measure.metric.value": "mean(polite)",
    "measure.also": None,
}

TRIALS = [
    passes("comparative-question", "under compare", PAIRWISE),
    passes("misread-comparison", "its mean", PAIRWISE),
    fails("misread-comparison", "wins", PAIRWISE | {"measure.metric.value": "polite == 1"}),
    fails("misread-comparison", "no ties", PAIRWISE | {"measure.metric.where": "polite != 0.5"}),
    fails(
        "misread-comparison",
        "through a column",
        PAIRWISE | {"measure.columns.won": "polite > 0.5", "measure.metric.value": "mean(won)"},
    ),
    fails("rating-scale", "1 to 5", asking("Rate the tone from 1 to 5.")),
    fails("rating-scale", "a rubric", asking("@r.md"), files={"r.md": "Use a 1-10 scale."}),
    passes("rating-scale", "a range of lengths", asking("Is the reply 1-3 sentences long?")),
    *(
        fails("comparative-question", question, asking(question))
        for question in (
            "Which of the two answers is better?",
            "Which response is more helpful?",
            "Read both. Which is better?",
            "Compare the two replies.",
            "Is answer A clearer than answer B?",
            "Is the new reply better than the old one?",
            "Does it improve on the baseline?",
        )
    ),
    *(
        passes("comparative-question", question, asking(question))
        for question in (
            "Does the reply say which of the two plans is better?",
            "Is it at least as good as the reference answer?",
            "Is the summary shorter than the original?",
            "Does it name the plan which is best for the customer?",
        )
    ),
    fails("judge-for-fixed-labels", "routes", asking("Is this the correct route?", "[route]")),
    passes("judge-for-fixed-labels", "tone", asking("Is the tone fit for this route?", "[route]")),
    passes("judge-for-fixed-labels", "free text", asking("Does it match the message?")),
    fails("unreadable-labels", "a field", LABELLED, files=labels(9, header="output,labl,reason")),
    fails("unreadable-labels", "none in the cases", JUDGED | {HUMAN: "{label: route}"}),
    fails("unreadable-labels", "a ragged row", LABELLED, files=labels(1, "a,b"), at="labels.csv:2"),
    passes("unreadable-labels", "capitals", LABELLED, files=labels(60)),
    fails("unvalidated-judge", "no labels", JUDGED, at="polite"),
    passes("unvalidated-judge", "labels", LABELLED, files=labels(60)),
    fails("few-labels", "49 filled in", LABELLED, files=labels(49), says="49 labels"),
    passes("few-labels", "50", LABELLED, files=labels(50)),
    passes(
        "few-labels",
        "labels in the cases",
        JUDGED | {HUMAN: "{label: ok}"},
        files={"cases.csv": cases(Output=lambda n: "Hi", OK=lambda n: "pass")},
    ),
    fails("labels-without-reasons", "blanks", LABELLED, files=labels(60, "")),
    fails(
        "labels-without-reasons",
        "no field",
        JUDGED | {HUMAN: "{file: labels.csv}"},
        files=labels(9),
    ),
    passes("labels-without-reasons", "reasons", LABELLED, files=labels(60)),
]
