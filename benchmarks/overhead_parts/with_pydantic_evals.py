"""The same cases and checks in pydantic-evals, with the openai SDK."""

import json
import re
import sys
from dataclasses import dataclass

from openai import AsyncOpenAI
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator, EvaluatorContext
from pydantic_evals.reporting import EvaluationReportAdapter


# Each is async, which is the quickest form: a sync one would be run on a thread.
@dataclass
class ContainsExpected(Evaluator[str, str]):
    async def evaluate(self, ctx: EvaluatorContext[str, str]) -> bool:
        return str(ctx.expected_output) in ctx.output


@dataclass
class HasNoError(Evaluator[str, str]):
    async def evaluate(self, ctx: EvaluatorContext[str, str]) -> bool:
        return "error" not in ctx.output


@dataclass
class HasNumber(Evaluator[str, str]):
    async def evaluate(self, ctx: EvaluatorContext[str, str]) -> bool:
        return bool(re.search(r"\d+", ctx.output))


def main(base_url: str, concurrency: int) -> None:
    client = AsyncOpenAI(base_url=base_url, api_key="not-a-key")

    async def ask(question: str) -> str:
        reply = await client.chat.completions.create(
            model="gpt-4o-mini", messages=[{"role": "user", "content": question}]
        )
        return reply.choices[0].message.content or ""

    with open("cases.jsonl", encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    cases = [Case(name=r["name"], inputs=r["input"], expected_output=r["expected"]) for r in rows]
    dataset = Dataset(
        name="overhead", cases=cases, evaluators=[ContainsExpected(), HasNoError(), HasNumber()]
    )
    report = dataset.evaluate_sync(ask, max_concurrency=concurrency, progress=False)
    with open("pydantic-evals.json", "wb") as file:
        file.write(EvaluationReportAdapter.dump_json(report))
    passes = sum(result.value for case in report.cases for result in case.assertions.values())
    sys.exit(passes != 3 * len(rows))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
