"""A scenario's repository and plan, and the two ways to run it: plainly, and by the product."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from textwrap import dedent

from support.forks import PRODUCT
from support.repos import write
from twin import sources

KINDS = ("refund", "delivery", "damage", "invoice", "address")
MODELS = {
    "chat": "openai/gpt-4o-mini-2024-07-18",
    "responses": "openai/gpt-4o-mini-2024-07-18",
    "messages": "anthropic/claude-haiku-4-5-20251001",
    "gemini": "gemini/gemini-2.5-flash",
}
KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
PATIENCE = 300
"""Seconds after which a process counts as hung."""
_CAPPED = ("the cap of", "cannot be kept (a response did not say how many tokens it used)")


@dataclass
class Ended:
    code: int
    out: str
    err: str

    @property
    def was_stopped(self):
        """Whether a signal or a cap ended it."""
        is_capped = self.code in (2, 3) and any(why in self.err for why in _CAPPED)
        return is_capped or self.code in (-signal.SIGKILL, 128 + signal.SIGINT)


@dataclass
class Run:
    """What a run gave and did. An output is text, or `{"error": ...}`."""

    outputs: dict = field(default_factory=dict)
    """A list, with one for each repeat, by arm and ticket."""
    contacts: list = field(default_factory=list)
    by_arm: dict = field(default_factory=dict)
    """A plain run's contacts, for each arm."""
    result: dict | None = None
    """The product's JSON."""
    ended: Ended | None = None


class Project:
    """`main` has a prompt that knows one kind of ticket, and the working tree's knows four."""

    def __init__(self, home, scenario, world, forks):
        self.home, self.scenario, self.world = home, scenario, world
        self.product_forks, self.app_forks = forks
        self.root, self.folder = home / "app", home / "app/evals/desk"
        self.language = "node" if "node" in scenario.tags else "python"
        self.suffix = {"node": "mjs", "python": "py"}[self.language]
        self.kind = next(x for x in ("function", "command", "service") if x in scenario.tags)
        self.tickets, self.revision, self.pid = {}, -1, None
        self.plan, self._generated = self._first_plan(), None
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "TMPDIR": str(home / "tmp"),
            "LANG": "C.UTF-8",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "PYDANTIC_AI_NO_BANNER": "1",
            **{name: f"made-up-4d1f09c7b2a85e6{n}" for n, name in enumerate(KEYS)},
            **world.env(),
        }
        (home / "tmp").mkdir()
        write(home, {f"plain.{self.suffix}": sources.PLAIN_RUNS[self.language]})
        self._write_app()
        self.set_prompt(1)
        self._git("init", "--quiet", "--initial-branch=main", "--template=")
        self.commit()
        self.set_prompt(4)
        self.add_cases(12)
        for each in scenario.parts:
            for path, value in each.plan.items():
                self.set_plan(path, value)

    def write(self, name, text):
        write(self.root, {name: text})

    def edit_code(self, before, after):
        path = self.root / f"desk/app.{self.suffix}"
        assert before in path.read_text()
        path.write_text(path.read_text().replace(before, after))

    def set_prompt(self, known):
        self.revision += 1
        kinds = " ".join(f"[{kind}]" for kind in KINDS[:known])
        self.write("desk/prompt.txt", f"Sort the ticket into {kinds}.\nrev {self.revision}\n")

    def set_plan(self, path, value):
        *parents, name = path.split(".")
        section = self.plan
        for parent in parents:
            section = section.setdefault(parent, {})
        section[name] = value

    def add_cases(self, count):
        for n in range(len(self.tickets), len(self.tickets) + count):
            about = "thanks for the parcel" if n % 12 >= 10 else f"a {KINDS[n % 5]} matter"
            self.tickets[n] = f"Ticket {n}: {about}, from customer {7000 + 37 * n}"

    def expected(self, n):
        return "none" if "thanks" in self.tickets[n] else KINDS[n % 5]

    def commit(self):
        self._git("add", "--all", "--", ".", ":!evals")
        self._git("commit", "--quiet", "--allow-empty", "--message", "Change the app")
        self._copy_app(self.home / "main")

    def plain_run(self):
        """Run each arm from a copy of its own, in a world that no other has touched."""
        run, repeats = Run(), self.plan["measure"].get("repeats", 1)
        numbers = [n for n in self.tickets for _ in range(repeats)]
        for arm in ("baseline", "candidate", *self.plan["prompts"].get("variants", ())):
            folder, tickets = self._checkout(arm), [self.tickets[n] for n in numbers]
            batches = [[each] for each in tickets] if self.kind == "command" else [tickets]
            outputs = [output for batch in batches for output in self._call(folder, batch)]
            for n, output in zip(numbers, outputs, strict=True):
                assert isinstance(output, str) or "raises" in self.scenario.tags, output
                run.outputs.setdefault((arm, n), []).append(output)
            run.by_arm[arm] = self.world.start_over()
            run.contacts += run.by_arm[arm]
        return run

    def product_run(self, *flags):
        """Run the eval. The world's log is left for the caller to take."""
        if (refusal := self._generate()) is not None:
            return Run(ended=refusal)
        run = Run(ended=self.command(self.folder / "run_eval.py", "--json", *flags))
        if run.ended.out.startswith("{") and run.ended.code >= 0:
            run.result = json.loads(run.ended.out)
        return run

    def exported_outputs(self):
        outputs = {}
        for line in self.command(self.folder / "run_eval.py", "export").out.splitlines():
            row = json.loads(line)
            error = row["error_kind"] and {"error": f"{row['error_kind']}: {row['error']}"}
            output = error or row["output"]
            if isinstance(output, list):  # As `traits/talks.py` writes a conversation.
                output = " / ".join(each["content"] for each in output[1:])
            outputs.setdefault((row["arm"], int(row["id"][1:])), []).append(output)
        return outputs

    def command(self, *arguments):
        return self._python(self.product_forks, arguments, self.root, "", [PRODUCT])

    def _generate(self):
        cases = (
            {"id": f"t{n}", "ticket": text, "expected": self.expected(n)}
            | ({"turns": [text, "Are you sure?"]} if "conversation" in self.scenario.tags else {})
            for n, text in self.tickets.items()
        )
        plan = json.dumps(self.plan, indent=2)
        write(self.folder, {"plan.yaml": plan, "cases.jsonl": "\n".join(map(json.dumps, cases))})
        if plan != self._generated:
            ended = self.command("-m", "scaffolder", "generate", self.folder / "plan.yaml")
            if ended.code:
                return ended
            self._generated = plan
        return None

    def _first_plan(self):
        program = "node" if self.language == "node" else f"{sys.executable} -S"
        start = f"{program} main.{self.suffix}"
        function = "desk/app.mjs:sort" if self.language == "node" else "desk.app:sort"
        app = {
            "function": {"entry_point": function},
            "command": {"command": start},
            "service": {"service": {"start": start, "post": "/sort"}},
        }
        return {
            "name": "desk",
            "goal": {"decision": "Ship the new prompt if it wins."},
            "models": {"under_test": {"id": MODELS[self.scenario.api]}},
            "prompts": {**app[self.kind], "files": ["desk/prompt.txt"], "baseline": "main"},
            "measure": {
                "columns": {"right": "output.startswith(case.expected)"},
                "metric": {"name": "sorted", "value": "right"},
                "guardrail": {"none": "Only one answer is right."},
                "act_at": "30%",
                "min_effect": "40pp",
            },
            "data": {
                "cases": "cases.jsonl",
                "id": "id",
                "inputs": ["ticket"],
                "headline": "all",
                "source": {"generated": {"model": "a script"}},
            },
            "known_gaps": [{"gap": "The cases are synthetic."}],
            "credentials": {"env": list(KEYS)},
        }

    def _write_app(self):
        scenario = self.scenario
        model = MODELS[scenario.api].partition("/")[2]
        source = sources.app_source(scenario.library, scenario.parts, scenario.api, model)
        files = {f"desk/app.{self.suffix}": source, "README.md": "Sorts tickets.\n"}
        files[".gitignore"] = "__pycache__/\n*.log\nlocal.txt\n"
        if self.language == "python":
            files["desk/__init__.py"] = ""
        if main := sources.MAINS.get((self.language, self.kind)):
            files[f"main.{self.suffix}"] = dedent(main)
        for each in scenario.parts:
            files |= each.files
        write(self.root, files)

    def _git(self, *arguments):
        author = ("-c", "user.name=tests", "-c", "user.email=tests@example.invalid")
        subprocess.run(["git", *author, *arguments], cwd=self.root, env=self.env, check=True)

    def _copy_app(self, target, source=None):
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree((source or self.root) / "desk", target / "desk")
        return target

    def _checkout(self, arm):
        source = self.home / "main" if arm == "baseline" else self.root
        folder = self._copy_app(self.home / "plain", source)
        if (ignored := self.root / "desk/local.txt").exists():
            shutil.copy(ignored, folder / "desk")
        for pinned in folder.glob("desk/*.whl"):
            shutil.unpack_archive(pinned, folder, "zip")
        if variant := self.plan["prompts"].get("variants", {}).get(arm):
            path = folder / variant["file"]
            path.write_text(path.read_text().replace(variant["old"], variant["new"]))
        return folder

    def _call(self, folder, tickets):
        script, given = self.home / f"plain.{self.suffix}", json.dumps(tickets)
        if self.language == "node":
            options = {"cwd": folder, "env": self.env, "timeout": PATIENCE, "text": True}
            done = subprocess.run(["node", script], input=given, capture_output=True, **options)
            ended = Ended(done.returncode, done.stdout, done.stderr)
        else:
            imports = ["asyncio", *self.scenario.library.imports]
            ended = self._python(self.app_forks, [script], folder, given, imports)
        assert not ended.code, ended.err
        return json.loads(ended.out.splitlines()[-1])

    def _python(self, forks, arguments, cwd, given, imports):
        streams = [self.home / name for name in ("in", "out", "err")]
        streams[0].write_text(given)
        self.pid = forks.start(arguments, cwd=cwd, env=self.env, streams=streams, imports=imports)
        watchdog = threading.Timer(PATIENCE, os.kill, (self.pid, signal.SIGKILL))
        watchdog.start()
        try:
            code = forks.wait()
        except KeyboardInterrupt:
            os.kill(self.pid, signal.SIGKILL)
            raise
        finally:
            watchdog.cancel()
        return Ended(code, *(path.read_text() for path in streams[1:]))
