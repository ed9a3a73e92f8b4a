import os

import httpx


def run(text):
    messages = [
        {"role": "system", "content": "Answer in Welsh."},
        {"role": "user", "content": text},
    ]
    url = os.environ["MODEL_URL"] + "/chat/completions"
    reply = httpx.post(url, json={"model": "gpt-4o-mini", "messages": messages}).json()
    return reply["choices"][0]["message"]["content"]
