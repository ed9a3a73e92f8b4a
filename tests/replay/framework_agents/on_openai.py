"""Agents on the openai SDK. Like all in this folder, they return only text."""

import json

from openai import AsyncOpenAI, OpenAI

client, async_client = OpenAI(), AsyncOpenAI()
TOOL = {
    "name": "lookup_order",
    "parameters": {"type": "object", "properties": {"order_id": {"type": "string"}}},
}
CHAT = {"model": "gpt-4o-mini", "tools": [{"type": "function", "function": TOOL}]}
RESPONSES = {"model": "gpt-4o-mini", "tools": [{"type": "function", "strict": False, **TOOL}]}


def lookup_order(arguments):
    return f"{json.loads(arguments)['order_id']} is shipped"


def follow_chat(messages, completion):
    """The answer, or None once the tools' results have been added."""
    message = completion.choices[0].message
    messages.append(message)
    for call in message.tool_calls or ():
        result = lookup_order(call.function.arguments)
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return None if message.tool_calls else message.content


def follow_response(items, response):
    items += response.output
    calls = [item for item in response.output if item.type == "function_call"]
    for call in calls:
        result = lookup_order(call.arguments)
        items.append({"type": "function_call_output", "call_id": call.call_id, "output": result})
    return None if calls else response.output_text


def looping(ask, follow):
    def agent(question):
        history = [{"role": "user", "content": question}]
        while (answer := follow(history, ask(history))) is None:
            pass
        return answer

    return agent


def looping_async(ask, follow):
    async def agent(question):
        history = [{"role": "user", "content": question}]
        while (answer := follow(history, await ask(history))) is None:
            pass
        return answer

    return agent


def stream_chat(messages):
    with client.chat.completions.stream(messages=messages, **CHAT) as stream:
        return stream.get_final_completion()


async def stream_chat_async(messages):
    async with async_client.chat.completions.stream(messages=messages, **CHAT) as stream:
        return await stream.get_final_completion()


def stream_response(items):
    with client.responses.stream(input=items, **RESPONSES) as stream:
        return stream.get_final_response()


async def stream_response_async(items):
    async with async_client.responses.stream(input=items, **RESPONSES) as stream:
        return await stream.get_final_response()


chat = looping(lambda m: client.chat.completions.create(messages=m, **CHAT), follow_chat)
chat_async = looping_async(
    lambda m: async_client.chat.completions.create(messages=m, **CHAT), follow_chat
)
chat_streamed = looping(stream_chat, follow_chat)
chat_async_streamed = looping_async(stream_chat_async, follow_chat)
responses = looping(lambda i: client.responses.create(input=i, **RESPONSES), follow_response)
responses_async = looping_async(
    lambda i: async_client.responses.create(input=i, **RESPONSES), follow_response
)
responses_streamed = looping(stream_response, follow_response)
responses_async_streamed = looping_async(stream_response_async, follow_response)
