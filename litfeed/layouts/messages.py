"""The names that APIs and frameworks use in chats. All are in lower case, since keys are compared in lower case."""

CHAT_COLUMNS = ("messages", "conversations", "conversation", "contents")

ROLES = {
    "system": "system",
    "developer": "developer",
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model", "ai", "chatbot", "function_call", "tool_call"), "assistant"),
    **dict.fromkeys(("tool", "observation", "function", "ipython", "tool_response", "function_call_output"), "tool"),
}
"""A role as datasets write it → the standard role."""
CALL_ROLES = ("function_call", "tool_call")
"""Roles whose message is a tool call, and not text."""
PAIR_KEYS = (("human", "assistant"), ("user", "assistant"))
"""An item with both keys of a pair holds two messages, as in ms-swift's older format."""

# The keys of a message. If a message has several from one list, the first is used.
ROLE_KEYS = ("role", "from", "type")
CONTENT_KEYS = ("content", "value", "parts", "text", "message", "output", "refusal")
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
CALLS_KEYS = ("tool_calls", "toolcalls", "function_call")
WRAPPER_KEYS = ("data", "kwargs", "additional_kwargs")
"""LangChain keeps a message's keys inside these."""

TRAIN_FLAGS = {
    **dict.fromkeys(("weight", "loss_weight", "loss", "loss_scale", "loss_mask", "step_loss_mask"), 1),
    **dict.fromkeys(("train", "training", "trainable"), 1),
    "masked": 0,
}
"""Key → the value that means "train on this turn". With the opposite value, the turn is only context."""

BOOKKEEPING_KEYS = (
    *("id", "index", "turn", "turn_id", "turn_identifier", "timestamp", "time", "created", "created_at"),
    *("lc", "example", "is_error", "redacted", "toxic", "edited"),
)
"""Keys whose number or flag says nothing about training. They are only reported, while unknown ones are refused."""
TRAINING_WORDS = ("train", "loss", "mask", "weight", "skip", "ignore", "label", "learn")
"""An unknown key with one of these in its name is refused, whatever it holds."""
CALL_KEY_SUFFIXES = ("call", "calls", "tool_use", "tool_uses", "tools", "functions")
"""An unknown key whose name ends in one of these is refused too, since it may hold tool calls."""

CONTENT_PART_KINDS = {
    **dict.fromkeys(("text", "input_text", "output_text", "refusal"), "text"),
    **dict.fromkeys((*REASONING_KEYS, "reasoningcontent", "summary_text", "reasoning_text"), "reasoning"),
    "redacted_thinking": "hidden",
    **dict.fromkeys(("tool_call", "tool_use", "tooluse", "function_call", "functioncall"), "call"),
    **dict.fromkeys(("tool_result", "toolresult", "function_response", "functionresponse"), "result"),
    "json": "json",
    **dict.fromkeys(("image", "image_url", "input_image", "inlinedata", "inline_data"), "image"),
}
"""The `type` of an item in a message's content list, or the key that holds the item → its kind."""

# The keys of a tool call, of its result, and of a tool.
CALL_ID_KEYS = ("call_id", "tooluseid", "tool_use_id", "tool_call_id", "id")
ARGUMENT_KEYS = ("arguments", "args", "parameters", "input")
CALL_FRAME_KEYS = ("type", "index", "id", "status", "cache_control")
"""Keys that an API adds to a call for its own use."""
RESULT_KEYS = ("content", "response", "output", "value")
TOOL_LIST_KEYS = ("tools", "functiondeclarations", "function_declarations")
TOOL_WRAPPER_KEYS = ("toolspec",)
SCHEMA_KEYS = ("input_schema", "inputschema", "parametersjsonschema")
"""Other names for a tool's `parameters`."""
