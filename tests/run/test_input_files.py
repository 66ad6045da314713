import pytest

from support.repos import write

APP = """
    def answer(question):
        content = question if isinstance(question, bytes) else question.read_bytes()
        return ask(f"{PROMPT} {content[-2:].decode()}")
"""
PIXELS = b"\x89PNG\xff\x00 distinctive pixels "


@pytest.fixture
def scanning(make_eval):
    def scanning(kind, app=APP):
        shop = make_eval(app=app, count=4)
        (shop.folder / "scans").mkdir()
        for n in range(4):
            (shop.folder / f"scans/{n}.png").write_bytes(PIXELS + b"q%d" % n)
        rows = "".join(f"c{n},@scans/{n}.png,a{n}\n" for n in range(4))
        write(shop.folder, {"cases.csv": f"id,question,answer\n{rows}"})
        shop.replan(("  id: id\n", f"  id: id\n  types: {{question: {kind}}}\n"))
        return shop

    return scanning


@pytest.mark.parametrize("kind", ["path", "bytes"])
def test_the_app_gets_the_file_and_only_a_changed_one_is_called_again(scanning, kind):
    shop = scanning(kind)
    assert shop.run()["arms"]["candidate"]["numbers"]["right"]["value"] == 1
    assert shop.run()["sent"] == []
    (shop.folder / "scans/2.png").write_bytes(PIXELS + b"q7")
    assert sorted(shop.run()["sent"]) == ["new q7", "old q7"]
    stored = [
        path.read_bytes() for path in (shop.folder / ".scaffold").rglob("*") if path.is_file()
    ]
    assert stored and not any(b"distinctive" in each for each in stored)
    assert "scans/2.png#" in shop.command("export", expect=0).stdout


def test_a_parameter_declared_as_text_gets_the_path_as_text(scanning):
    shop = scanning("path", "def answer(question: str): return 'a' + question[-5]")
    assert shop.run()["arms"]["candidate"]["numbers"]["right"]["value"] == 1


def test_a_file_that_changes_during_a_run_stops_it(scanning):
    app = """
        def answer(question):
            for each in question.parent.iterdir():
                each.write_bytes(b"shrunk")
    """
    done = scanning("path", app).command("--concurrency", "1", expect=2)
    assert "has changed since the run began" in done.stderr
