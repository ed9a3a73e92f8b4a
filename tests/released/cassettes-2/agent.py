import os

import httpx
from mcp import Client, StdioServerParameters

import trialrun

PROMPT = (
    "You help a shop's customers.\n" + "Be brief, and look an order up before you answer.\n" * 3
)


@trialrun.tool
def note(text):
    return "noted"


async def run(question):
    async with httpx.AsyncClient() as shop:
        status = (await shop.post(f"{os.environ['SHOP_URL']}/refunds", json={"order": "7"})).text
    async with Client(StdioServerParameters(command="python", args=["shop.py"])) as server:
        refund = await server.call_tool("issue_refund", {"order_id": "7"})
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": question}]
    url, body = (
        "https://api.openai.com/v1/chat/completions",
        {"model": "gpt-4o-mini", "messages": messages},
    )
    url = os.environ.get("MODEL_URL", url)
    messages.append(httpx.post(url, json=body).json()["choices"][0]["message"])
    messages.append({"role": "user", "content": f"{status} {refund.content[0].text} {note('~')}"})
    return httpx.post(url, json=body | {"stream": True}).text
