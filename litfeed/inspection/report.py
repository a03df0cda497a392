"""The result of an audit, and the forms it can take."""

import dataclasses
import json
from dataclasses import dataclass
from typing import Any

from litfeed.inspection import page, terminal
from litfeed.inspection.facts import Finding, Input, Lengths, Portion, Sample, Training


@dataclass(repr=False)
class Report:
    """`print` gives it as text, `rich.print` in colour, and a notebook shows it as a page."""

    task: str
    tokenizer: str
    findings: list[Finding]
    inputs: list[Input]
    splits: list[Portion]
    labels: dict[str, dict[str, int]]
    """Split → label → count."""
    lengths: Lengths | None
    training: Training | None
    examples: list[Sample]

    @property
    def ok(self) -> bool:
        """Whether there is no error and no warning."""
        return all(finding.level == "note" for finding in self.findings)

    def to_json(self) -> str:
        return json.dumps({"ok": self.ok} | dataclasses.asdict(self), indent=2)

    def to_html(self) -> str:
        """A page that needs no other file and runs no script."""
        return page.render(self, whole=True)

    def _repr_html_(self) -> str:
        return page.render(self, whole=False)

    def __rich__(self) -> Any:
        return terminal.render(self)

    def __repr__(self) -> str:
        return terminal.as_text(self)
