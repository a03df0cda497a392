"""Tools, calls to them and their results, in the one form that chat templates take."""

import re
from typing import Any

import msgspec

from litfeed.chat.messages import Message
from litfeed.errors import DataError, excerpt
from litfeed.layouts import messages as names
from litfeed.layouts.missing import is_empty, is_missing, is_null
from litfeed.layouts.values import folded, parse_structure

RESULT_TAG = "<tool_response>"

_WRAPPED_RESULT = re.compile(r"\s*+<tool_response>(.*?)</tool_response>\s*+", re.DOTALL)


def with_folded_keys(given: dict[Any, Any]) -> dict[str, Any]:
    """A copy to take keys from. What is left in it afterwards was not read."""
    return {folded(key): value for key, value in given.items() if not is_null(value)}


def take(keys: dict[str, Any], choices: tuple[str, ...]) -> Any:
    """Remove and return the first of these keys that is there."""
    for key in choices:
        if key in keys:
            return keys.pop(key)
    return None


def as_items(value: Any, subject: str) -> list[Any]:
    value = parse_structure(value, subject)
    return list(value) if isinstance(value, list | tuple) else [value]


def read_call(given: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """A tool call, and the keys of it that were not read."""
    given = parse_structure(given, "has a tool call that") if _is_json_object(given) else given
    keys = with_folded_keys(given) if isinstance(given, dict) else {}
    if isinstance(keys.get("function"), dict):
        function = with_folded_keys(keys.pop("function"))
        keys |= function
    if not isinstance(name := keys.pop("name", None), str):
        raise DataError(f'has the tool call {excerpt(given)}; expected an object with a "name".')
    keys = {key: value for key, value in keys.items() if not is_empty(value)}
    arguments = take(keys, names.ARGUMENT_KEYS)
    arguments = {} if arguments is None else parse_structure(arguments, "has tool arguments that")
    if not isinstance(arguments, dict):
        raise DataError(f"has the tool arguments {excerpt(arguments)}; expected an object.")
    call_id = take(keys, names.CALL_ID_KEYS)
    call = {"type": "function", "function": {"name": name, "arguments": arguments}}
    unread = {key: value for key, value in keys.items() if key not in names.CALL_FRAME_KEYS}
    return ({"id": call_id} | call if call_id else call), unread


def holds_calls(value: Any) -> bool:
    """Whether a value is a list of tool calls, also as JSON text."""
    try:
        items = as_items(value, "the answer")
    except DataError:
        return False
    keys = [set(map(folded, item)) if isinstance(item, dict) else set() for item in items]
    return bool(keys) and all("name" in own and not own.isdisjoint(names.ARGUMENT_KEYS) for own in keys)


def as_json(value: Any) -> str:
    try:
        return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    except TypeError as error:
        raise DataError(f"has the result {excerpt(value)}, which cannot be written as JSON ({error}).") from None


def unwrapped_results(message: Message) -> list[Message] | None:
    """A tool message for each result that the content has between `<tool_response>` tags. None if it has other text."""
    content, results, position = message["content"], [], 0
    while isinstance(content, str) and (found := _WRAPPED_RESULT.match(content, position)):
        results.append(message | {"role": "tool", "content": found[1].strip()})
        position = found.end()
    return results if results and position == len(content) else None


def read_tools(given: Any) -> list[dict[str, Any]]:
    tools = []
    for item in [] if is_missing(given) else as_items(given, "tools"):
        tool = parse_structure(item, "tools") if _is_json_object(item) else item
        if not isinstance(tool, dict):
            raise DataError(f"tools holds {excerpt(tool)}; expected the JSON schema of a function.")
        if "function" in tool:
            tools.append(tool)
        elif (inner := take(with_folded_keys(tool), (*names.TOOL_LIST_KEYS, *names.TOOL_WRAPPER_KEYS))) is not None:
            tools += read_tools(inner)
        elif "name" in tool and tool.get("type", "function") == "function":
            tools.append({"type": "function", "function": _function(tool)})
        else:
            tools.append(tool)
    return tools


def _function(tool: dict[str, Any]) -> dict[str, Any]:
    function = {"parameters" if folded(key) in names.SCHEMA_KEYS else key: value for key, value in tool.items()}
    function.pop("type", None)
    schema = function.get("parameters")
    if isinstance(schema, dict) and list(schema) == ["json"]:  # Bedrock
        function["parameters"] = parse_structure(schema["json"], "tools")
    elif isinstance(schema, dict) and schema and "properties" not in schema and _are_mappings(schema.values()):
        function["parameters"] = {"type": "object", "properties": schema}  # xLAM lists the properties alone
    return function


def _are_mappings(values: Any) -> bool:
    return all(isinstance(value, dict) for value in values)


def _is_json_object(value: Any) -> bool:
    return isinstance(value, str) and value.lstrip().startswith("{")
