"""What `init` gives: a draft, how it fares against recorded counters, and what to run next."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcamodel.base.document import Code, Document, Fields, Reported
from dcamodel.drafting.entries import Draft
from dcamodel.drafting.sources import Sources, make_draft
from dcamodel.traces.text.streams import STANDARD_INPUT

if TYPE_CHECKING:
    from dcamodel.compare.validation.comparison import Comparison


@dataclass(frozen=True)
class Drafted(Reported):
    draft: Draft
    file: Path
    check: "Comparison | None"
    logs: tuple[Path, ...]  # those that a later command can still read
    warnings: tuple[str, ...]

    @property
    def next_command(self) -> str:
        if self.logs and not (self.check and self.check.passed):
            name = "calibrate" if self.check else "validate"
            return command_line(name, self.file, "--trace", *self.logs)
        return command_line("recommend", self.file)

    def to_dict(self) -> dict[str, Any]:
        return {
            "file": str(self.file),
            "values": {
                key: {"value": entry.value, "origin": entry.origin, "note": entry.note}
                for key, entry in self.draft.entries().items()
                if entry.active
            },
            "warnings": list(self.warnings),
            "check": self.check and self.check.to_dict(),
            "next": None if str(self.file) == STANDARD_INPUT else self.next_command,
        }

    def document(self) -> Document:
        def keys(origin: str) -> str:
            entries = self.draft.entries().items()
            return ", ".join(key for key, entry in entries if entry.origin == origin) or "nothing"

        yield f"Wrote {self.file}."
        yield Fields([("Read:", keys("read")), ("Assumed:", keys("assumed"))])
        if self.check:
            yield Code(str(self.check).splitlines())
        yield Code([f"Check the assumed values, then run: {self.next_command}"])


def draft_scenario(sources: Sources, file: Path, readings_stay: bool) -> Drafted:
    warnings: list[str] = []
    draft, check = make_draft(sources, warnings.append), None
    if sources.traces or sources.recorded:
        from dcamodel.drafting import logs  # loads the model

        logs.add_rate(draft, sources.traces, sources.interval_s, warnings.append)
        check = logs.check(draft, sources.recorded, warnings.append)
    draft.scenario()
    kept = (*sources.traces, *(sources.recorded if readings_stay else ()))
    return Drafted(draft, file, check, kept, tuple(warnings))


def command_line(*words: str | Path) -> str:
    """Quoted for the shell, and with no path that would pass for a flag."""
    safe = (f"./{w}" if isinstance(w, Path) and str(w).startswith("-") else str(w) for w in words)
    return shlex.join(["dcamodel", *safe])
