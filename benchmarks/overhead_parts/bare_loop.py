"""The least that any harness must do: read the cases, ask, check, and write the results."""

import asyncio
import json
import re
import sys

import aiohttp


async def main(base_url: str, concurrency: int) -> None:
    with open("cases.jsonl", encoding="utf-8") as file:
        cases = iter([json.loads(line) for line in file])
    results = []

    async def work(session: aiohttp.ClientSession) -> None:
        for case in cases:
            body = {
                "model": "gpt-4o-mini",
                "messages": [{"role": "user", "content": case["input"]}],
            }
            async with session.post(f"{base_url}/chat/completions", json=body) as response:
                text = (await response.json())["choices"][0]["message"]["content"]
            checks = [case["expected"] in text, "error" not in text, bool(re.search(r"\d+", text))]
            results.append({"case": case["name"], "output": text, "checks": checks})

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(work(session) for _ in range(concurrency)))
    with open("bare.json", "w", encoding="utf-8") as file:
        file.write(json.dumps(results))
    sys.exit(not all(all(result["checks"]) for result in results))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
