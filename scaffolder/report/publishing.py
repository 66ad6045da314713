"""Where reports are kept: one for each recent run, and a fixed place for the latest."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from scaffolder.errors import ScaffoldError
from scaffolder.experiment import STATE
from scaffolder.files import read_text, write_text
from scaffolder.store.stored_tables import stored_ids
from scaffolder.store.table import Table
from scaffolder.verdict.result import Result

KEPT = 20

_RUN_PAGES = "????????-??????-????.html"


class Reports:
    def __init__(self, folder: Path) -> None:
        self._folder, latest = folder, folder / STATE / "latest"
        self.page, self.summary = latest / "report.html", latest / "summary.md"
        # While a run has no verdict, this names the stored run that came before it.
        self._superseded = latest / "superseded"

    def withdraw(self) -> None:
        """Remove the latest report before a run, so that it cannot pass for the new one."""
        write_text(self._superseded, "".join(stored_ids(self._folder)[-1:]))
        self.page.unlink(missing_ok=True)
        self.summary.unlink(missing_ok=True)

    def require_latest(self, run_id: str) -> None:
        """Refuse the newest stored run if another has been started since."""
        if self._superseded.exists() and read_text(self._superseded) == run_id:
            raise ScaffoldError(
                "the latest run has not reached a verdict, so it has no report",
                help=f"run it again to finish it, or ask for `--run {run_id}`, the one before it",
            )

    def publish(self, table: Table, result: Result, *, traces: bool = True) -> Path:
        """Keep the run's page, and make it and its summary the latest."""
        from scaffolder.report.markdown import render_markdown
        from scaffolder.report.page.html_page import draw_page
        from scaffolder.report.page.trace_list import list_traces

        listed = partial(list_traces, earlier_page=self._newest_page()) if traces else None
        page = draw_page(table, result, listed)
        write_text(self.page, page)
        write_text(self.summary, render_markdown(result))
        self._superseded.unlink(missing_ok=True)
        return self.keep(table.run.id, page)

    def keep(self, run_id: str, page: str) -> Path:
        """Save a run's page and delete the oldest. Their tables stay, to be drawn again."""
        path = self._folder / STATE / "reports" / f"{run_id}.html"
        write_text(path, page)
        # Another run may be clearing the same pages.
        with suppress(FileNotFoundError):
            for old in self._kept_pages()[:-KEPT]:
                old.unlink()
        return path

    def _kept_pages(self) -> list[Path]:
        """List the runs' pages, oldest first."""
        pages = (self._folder / STATE / "reports").glob(_RUN_PAGES)
        return sorted(pages, key=lambda page: (page.stat().st_mtime_ns, page))

    def _newest_page(self) -> str:
        with suppress(IndexError, OSError, UnicodeError):
            return self._kept_pages()[-1].read_bytes().decode()
        return ""
