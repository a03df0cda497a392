"""jsonargparse reports a mistake once for every type that the value might have had. A person needs it once."""

import contextlib
import inspect
import pkgutil
import re

from lightning.pytorch import Trainer

import litfeed.collators
import litfeed.datamodules
import litfeed.models
import litfeed.samplers
from litfeed.cli.arguments import TRAINING_SECTIONS, TRAINING_VALUES, suggestion
from litfeed.sources.local import close_matches

_CLASS = re.compile(r"Problem with given class_path '([\w.]+)'")
_UNKNOWN_OPTION = re.compile(
    r"(?:Option '(?=.*' is not accepted)|not accept option '|unrecognized arguments: )([^'=\s]+)"
)
_UNKNOWN_CLASS = re.compile(r"Expected a dot import path string: (\w+)|module '[\w.]+' has no attribute '(\w+)'")
_MISSING_FILE = re.compile(r"File does not exist: '(.*)'")
_MISSING_SECTION = re.compile(r"arguments are required: (?:\w+\.)?(model|data)$")
_NOISE = re.compile(
    r"Does not validate against any|Subtypes: |Errors:|Given value type: |Expected a <class 'NoneType'>"
)


def explain(message: str) -> str:
    if found := _MISSING_FILE.search(message):
        return f"{found[1]} does not exist. {close_matches(found[1])}".strip()
    if found := _MISSING_SECTION.search(message):
        return f"no {found[1]} was named. Give --config FILE, or --{found[1]} with a class name."
    if found := _UNKNOWN_OPTION.search(message):
        return _unknown_option(found[1], next(reversed(_CLASS.findall(message)), None))
    lines = [line.strip(" -") for line in message.splitlines() if line.strip() and not _NOISE.search(line)]
    keys = [found[1] for line in lines if (found := re.match(r'Parser key "(.*?)"', line))]
    expected = list(dict.fromkeys(re.findall(r"Expected an? <class '(?!NoneType)(\w+)'>", message)))
    if found := _UNKNOWN_CLASS.search(message):
        modules = (litfeed.datamodules, litfeed.models, litfeed.samplers, litfeed.collators)
        name, known = found[1] or found[2], [name for module in modules for name in module.__all__]
        return f"there is no class {name}.{suggestion(name, known) or ' Give its full import path.'}"
    expected += [f"one of {choices}" for choices in re.findall(r"Expected a typing.Literal\[(.*?)\]", message)[:1]]
    if keys and expected and (given := re.search(r"(?:Given|Got) value: (.*)", message)):
        return f"{'.'.join(keys)} is {given[1]}; expected {' or '.join(expected)}."
    return "\n".join(line for line in lines if not line.startswith("Given value: "))


def _unknown_option(name: str, class_path: str | None) -> str:
    if class_path is None:
        known = ["config", "data", *TRAINING_SECTIONS, *TRAINING_VALUES]
        known += [f"{group}{option}" for option in inspect.signature(Trainer).parameters for group in ("trainer.", "")]
        dashes = "--" * name.startswith("--")
        return f"there is no option {name}.{suggestion(name, [dashes + option for option in known])}"
    advice = ""
    with contextlib.suppress(ImportError, AttributeError, ValueError):
        classes = pkgutil.resolve_name(class_path).__mro__
        advice = suggestion(
            name, {option for each in classes for option in inspect.signature(each.__init__).parameters}
        )
    return f"{class_path.rpartition('.')[2]} has no option {name}.{advice}"
