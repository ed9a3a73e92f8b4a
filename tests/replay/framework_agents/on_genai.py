"""Agents on google-genai, which runs the tools itself. Its async client uses aiohttp."""

from google import genai

client = genai.Client()


def lookup_order(order_id: str) -> str:
    """Find an order."""
    return f"{order_id} is shipped"


SETTINGS = {"model": "gemini-2.5-flash", "config": {"tools": [lookup_order]}}


def text_of(chunks):
    return "".join(part.text or "" for chunk in chunks for part in chunk.parts or ())


def plain(question):
    return client.chats.create(**SETTINGS).send_message(question).text


async def plain_async(question):
    return (await client.aio.chats.create(**SETTINGS).send_message(question)).text


def streamed(question):
    return text_of(client.chats.create(**SETTINGS).send_message_stream(question))


async def async_streamed(question):
    stream = await client.aio.chats.create(**SETTINGS).send_message_stream(question)
    return text_of([chunk async for chunk in stream])
