"""Agents on the anthropic SDK."""

from anthropic import Anthropic, AsyncAnthropic

client, async_client = Anthropic(), AsyncAnthropic()
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}}
SETTINGS = {
    "model": "claude-test",
    "max_tokens": 100,
    "tools": [{"name": "lookup_order", "input_schema": SCHEMA}],
}


def wants_more(messages, reply):
    results = [
        {"type": "tool_result", "tool_use_id": b.id, "content": f"{b.input['order_id']} is shipped"}
        for b in reply.content
        if b.type == "tool_use"
    ]
    messages.append({"role": "assistant", "content": reply.content})
    messages.append({"role": "user", "content": results})
    return bool(results)


def plain(question):
    messages = [{"role": "user", "content": question}]
    while wants_more(messages, reply := client.messages.create(messages=messages, **SETTINGS)):
        pass
    return reply.content[0].text


async def plain_async(question):
    messages = [{"role": "user", "content": question}]
    while True:
        reply = await async_client.messages.create(messages=messages, **SETTINGS)
        if not wants_more(messages, reply):
            return reply.content[0].text


def streamed(question):
    messages = [{"role": "user", "content": question}]
    while True:
        with client.messages.stream(messages=messages, **SETTINGS) as stream:
            if not wants_more(messages, stream.get_final_message()):
                return stream.get_final_text()


async def async_streamed(question):
    messages = [{"role": "user", "content": question}]
    while True:
        async with async_client.messages.stream(messages=messages, **SETTINGS) as stream:
            if not wants_more(messages, await stream.get_final_message()):
                return await stream.get_final_text()
