"""The report as HTML. Its styles reach only into its own element, so it can also stand in a notebook."""

import functools
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup

from litfeed.inspection.formatting import caption, list_places, sections, visible

if TYPE_CHECKING:
    from litfeed.inspection.report import Report

_STYLE = """
.litfeed { --ink: #1c2430; --soft: #5d6877; --line: #dfe3e9; --paper: #fff; --wash: #f5f7f9; --bar: #3b7fc4;
  --trained: #c9f0d3; --control: #8a3fb5; --error: #c0281c; --warning: #946200; --note: #2c6cb0; --good: #1c7a3c;
  font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 70em; margin: auto;
  padding: 1.5em; overflow-wrap: anywhere; }
@media (prefers-color-scheme: dark) { body.standalone { background: #14181f; }
  .standalone .litfeed {
    --ink: #e3e8ef; --soft: #98a3b3; --line: #2e3642; --paper: #14181f; --wash: #1c222b; --bar: #5a9be0;
    --trained: #1c4a2b; --control: #d7a1f5; --error: #ff8a80; --warning: #f0c050; --note: #80b8f5; --good: #70d890; } }
.litfeed h1 { font-size: 1.35em; margin: 0; }
.litfeed h2 { font-size: 1.15em; margin: 1.8em 0 .4em; }
.litfeed p { margin: .3em 0 .6em; }
.litfeed .soft, .litfeed th, .litfeed dt, .litfeed figcaption { color: var(--soft); font-weight: normal; }
.litfeed .finding { display: grid; grid-template-columns: 5.8em 1fr; padding: .5em .8em; margin: .35em 0;
  background: var(--wash); border-left: 3px solid var(--level); white-space: pre-line; }
.litfeed .finding b { color: var(--level); }
.litfeed .scroll { overflow-x: auto; }
.litfeed table { border-collapse: collapse; width: 100%; font: inherit; color: inherit; table-layout: auto;
  font-variant-numeric: tabular-nums; }
.litfeed table tr, .litfeed table tbody tr:nth-child(n) { background: none; }
.litfeed th, .litfeed td { padding: .3em .5em; text-align: right; white-space: nowrap; vertical-align: top;
  border-bottom: 1px solid var(--line); }
.litfeed .text { text-align: left; white-space: pre-line; min-width: 6.5em; }
.litfeed .current td { font-weight: 600; background: var(--wash); }
.litfeed td.bar { width: 30%; vertical-align: middle; }
.litfeed .bar div { height: .7em; background: var(--bar); border-radius: 2px; }
.litfeed .plot { display: flex; gap: 4px; font-size: .8em; text-align: center; white-space: nowrap; }
.litfeed .plot > div { flex: 1; max-width: 12em; }
.litfeed .column { height: 13em; display: flex; flex-direction: column; justify-content: end;
  border-bottom: 1px solid var(--soft); }
.litfeed .column div { background: var(--bar); border-radius: 2px 2px 0 0; }
.litfeed figure { margin: .8em 0; }
.litfeed figcaption, .litfeed dt { font-size: .87em; }
.litfeed dl { margin: .2em 0; padding: .7em .9em; background: var(--wash); border-radius: 6px; }
.litfeed dt, .litfeed dd { float: none; width: auto; margin: 0; }
.litfeed dd { font: .87em/1.65 ui-monospace, monospace; white-space: pre-wrap; }
.litfeed .trained { background: var(--trained); padding: .1em 0; }
.litfeed .control { color: var(--control); font-weight: 600; }
.litfeed sub { color: var(--note); line-height: 0; }
"""

_TEMPLATE = """
{% if standalone %}
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>litfeed inspect: {{ report.inputs | map(attribute="name") | join(", ") }}</title>
<body class="standalone">
{% endif %}
<style>{{ style }}</style>
<div class="litfeed tex2jax_ignore mathjax_ignore">
<h1>{{ report.inputs[0].name }}{% if report.inputs[1:] %} and {{ report.inputs | length - 1 }} more{% endif %}</h1>
<p class="soft">{{ report.task }} · {{ report.tokenizer }}</p>
<h2>Findings</h2>
{% if report.ok %}<p style="color: var(--good)">No fault was found.</p>{% endif %}
{% for finding in report.findings %}
<div class="finding" style="--level: var(--{{ finding.level }})"><b>{{ finding.level }}</b><div>{{ finding.message }}
{%- if finding.places %}<div class="soft">{{ list_places(finding.places) }}</div>{% endif %}</div></div>
{% endfor %}
{% if report.examples %}
<h2>Examples</h2>
<p><span class="trained">Trained tokens</span> are shaded, and <span class="control">control tokens</span> bold.</p>
{% endif %}
{% for example in report.examples %}
<figure><figcaption>{{ caption(example) }}</figcaption><dl>
{% for note in example.notes %}<dd style="color: var(--warning)">{{ note }}</dd>{% endfor %}
{% for name, pieces in example.columns.items() %}
{% if example.columns | length > 1 %}<dt>{{ name }}</dt>{% endif %}
<dd>{% for piece in pieces %}<span class="{{ 'trained' if piece.trained }}{{ ' control' if piece.control }}">
{{- piece.text | replace("\\n", "↵\\n") }}</span>
{%- if piece.tag %}<sub>{{ piece.tag }}</sub>{% endif %}{% endfor %}</dd>
{% endfor %}
</dl></figure>
{% endfor %}
{% for section in sections %}
<h2>{{ section.title }}</h2>
{% if section.summary %}<p>{{ section.summary }}</p>{% endif %}
<div class="scroll">
{% if section.is_histogram %}
<div class="plot">
{% for name, count in section.rows %}
<div><div class="column">{{ count }}<div style="height: {{ section.bars[loop.index0] * 11 }}em"></div></div>
<span class="soft">{{ name }}</span></div>
{% endfor %}
</div>
{% else %}
<table>
<tr>
{% for name in section.header %}<th class="{{ 'text' if loop.index <= section.text_columns }}">{{ name }}</th>
{% endfor %}
{% if section.bars %}<th></th><th></th>{% endif %}</tr>
{% for row in section.rows %}
{% set is_current = loop.index0 == section.row_in_use %}
<tr class="{{ 'current' if is_current }}">
{% for cell in row %}<td class="{{ 'text' if loop.index <= section.text_columns }}">{{ cell }}</td>{% endfor %}
{% if section.bars %}
<td class="bar"><div style="width: {{ section.bars[loop.index0] * 100 }}%"></div></td>
<td>{{ "in use" if is_current }}</td>
{% endif %}
</tr>
{% endfor %}
</table>
{% endif %}
</div>
{% endfor %}
</div>
"""


def render(report: "Report", *, standalone: bool) -> str:
    """Return a whole page if `standalone`, and otherwise an element for a notebook."""
    return _template().render(report=report, sections=sections(report), standalone=standalone)


@functools.cache
def _template() -> jinja2.Template:
    def make_visible(value: Any) -> Any:
        return visible(value) if type(value) is str else value  # `Markup`, a subclass, is our own

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, finalize=make_visible)
    names = {"style": Markup(_STYLE), "caption": caption, "list_places": list_places}
    return environment.from_string(_TEMPLATE.lstrip(), names)
