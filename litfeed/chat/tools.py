"""Normalizes tool definitions, tool calls and their results into the form that chat templates take."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from litfeed.chat.messages import Message
from litfeed.errors import DataError, excerpt
from litfeed.layouts import messages as names
from litfeed.layouts.missing import is_empty, is_missing, is_null
from litfeed.layouts.values import normalize_name, parse_structure

RESULT_TAG = "<tool_response>"

_KEYS_THAT_WRAP_TOOLS = (*names.TOOL_LIST_KEYS, *names.TOOL_WRAPPER_KEYS)
_WRAPPED_RESULT = re.compile(r"\s*+<tool_response>(.*?)</tool_response>\s*+", re.DOTALL)


def with_folded_keys(given: dict[Any, Any]) -> dict[str, Any]:
    """Return a copy with normalized keys and no nulls. Keys are popped as they are read, which leaves the unread."""
    return {normalize_name(key): value for key, value in given.items() if not is_null(value)}


def pop_first(keys: dict[str, Any], choices: tuple[str, ...]) -> Any:
    """Remove the first of `choices` that is in `keys` and return its value, or None."""
    for key in choices:
        if key in keys:
            return keys.pop(key)
    return None


def as_items(value: Any, subject: str) -> list[Any]:
    """Return a value, which may be JSON text, as a list. `subject` starts the error message if it cannot be parsed."""
    value = parse_structure(value, subject)
    return list(value) if isinstance(value, list | tuple) else [value]


def read_call(given: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a tool call in OpenAI's form, and the keys of it that were not read."""
    if _is_json_object(given):
        given = parse_structure(given, "has a tool call that")
    keys = with_folded_keys(given) if isinstance(given, dict) else {}
    if isinstance(keys.get("function"), dict):
        function = with_folded_keys(keys.pop("function"))
        keys |= function
    if not isinstance(name := keys.pop("name", None), str):
        raise DataError(f'has the tool call {excerpt(given)}; expected an object with a "name".')
    keys = {key: value for key, value in keys.items() if not is_empty(value)}
    arguments = pop_first(keys, names.ARGUMENT_KEYS)
    arguments = {} if arguments is None else parse_structure(arguments, "has tool arguments that")
    if not isinstance(arguments, dict):
        raise DataError(f"has the tool arguments {excerpt(arguments)}; expected an object.")
    call_id = pop_first(keys, names.CALL_ID_KEYS)
    call = {"type": "function", "function": {"name": name, "arguments": arguments}}
    unread = {key: value for key, value in keys.items() if key not in names.CALL_FRAME_KEYS}
    if call_id:
        call = {"id": call_id} | call
    return call, unread


def holds_calls(value: Any) -> bool:
    """Return whether a value, which may be JSON text, is a list of tool calls."""
    try:
        items = as_items(value, "the answer")
    except DataError:
        return False
    key_sets = [set(map(normalize_name, item)) if isinstance(item, dict) else set() for item in items]
    return bool(items) and all("name" in keys and not keys.isdisjoint(names.ARGUMENT_KEYS) for keys in key_sets)


def as_json(value: Any) -> str:
    """Return a tool's result as one line of JSON."""
    try:
        return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    except TypeError as error:
        raise DataError(f"has the result {excerpt(value)}, which cannot be written as JSON ({error}).") from None


def unwrap_results(message: Message) -> list[Message] | None:
    """Return a tool message for each `<tool_response>` element in the content, or None if it has any other text."""
    content = message["content"]
    results, position = [], 0
    while isinstance(content, str) and (found := _WRAPPED_RESULT.match(content, position)):
        results.append(message | {"role": "tool", "content": found[1].strip()})
        position = found.end()
    return results if results and position == len(content) else None


def read_tools(given: Any) -> list[dict[str, Any]]:
    """Return a row's tools, each function as `{"type": "function", "function": <JSON schema>}`."""
    if is_missing(given):
        return []
    tools = []
    for item in as_items(given, "tools"):
        tool = parse_structure(item, "tools") if _is_json_object(item) else item
        if not isinstance(tool, dict):
            raise DataError(f"tools holds {excerpt(tool)}; expected the JSON schema of a function.")
        if "function" in tool:
            tools.append(tool)
        elif (inner := pop_first(with_folded_keys(tool), _KEYS_THAT_WRAP_TOOLS)) is not None:
            tools += read_tools(inner)
        elif "name" in tool and tool.get("type", "function") == "function":
            tools.append({"type": "function", "function": _function_schema(tool)})
        else:
            tools.append(tool)
    return tools


def _function_schema(tool: dict[str, Any]) -> dict[str, Any]:
    function = {"parameters" if normalize_name(key) in names.SCHEMA_KEYS else key: value for key, value in tool.items()}
    function.pop("type", None)
    schema = function.get("parameters")
    if isinstance(schema, dict) and list(schema) == ["json"]:  # Bedrock
        function["parameters"] = parse_structure(schema["json"], "tools")
    elif isinstance(schema, dict) and schema and "properties" not in schema and _are_mappings(schema.values()):
        function["parameters"] = {"type": "object", "properties": schema}  # xLAM lists the properties alone
    return function


def _are_mappings(values: Iterable[Any]) -> bool:
    return all(isinstance(value, dict) for value in values)


def _is_json_object(value: Any) -> bool:
    return isinstance(value, str) and value.lstrip().startswith("{")
