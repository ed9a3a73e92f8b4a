"""Times 100,000 candidates by 50 rules, and fails at 5 s. Run: python benchmarks/rules.py"""

import random
import sys
import time

from trialrun.assets import Evaluator

CANDIDATES, DOMAINS, RULES_EACH, LIMIT_SECONDS = 100_000, 5, 10, 5
DIMENSIONS = ["clarity", "impact", "safety", "pace"]
# Each path, with the most that a candidate has there.
PATHS = {"text.length": 200, "duration": 30, "index": CANDIDATES, "meta.rank": 9, "flags.length": 3}


def make_candidate(rng):
    return {
        "text": "x" * rng.randint(0, 200),
        "inSec": rng.uniform(0, 10),
        "outSec": rng.uniform(5, 35),
        "kind": rng.choice(["claim", "quote"]),
        "flags": ["risk"] * rng.randint(0, 3),
        **({"meta": {"rank": rng.randint(0, 9)}} if rng.random() < 0.9 else {}),
    }


def make_rule(rng, number):
    path, most = rng.choice(list(PATHS.items()))
    op = ("eq", "gt", "gte", "lt", "lte", "between")[number % 6]
    condition = {"path": path, "op": op, "value": rng.randint(0, most)}
    if op == "eq":
        condition = {"path": "kind", "op": op, "value": "claim"}
    elif op == "between":
        condition = {"path": path, "op": op, "min": most / 4, "max": most * 3 / 4}
    effect = {"value": rng.uniform(-10, 10)}
    if number % 4 == 0:
        effect |= {"multiplyBy": rng.choice(list(PATHS)), "clamp": {"min": -15, "max": 15}}
    dimensions = rng.sample(DIMENSIONS, 2)
    return {"id": f"r{number}", "dimensions": dimensions, "condition": condition, "effect": effect}


def main():
    rng = random.Random(1)
    candidates = [make_candidate(rng) for _ in range(CANDIDATES)]
    rules = [make_rule(rng, number) for number in range(DOMAINS * RULES_EACH)]
    domains = [
        {"id": f"d{number}", "schemaVersion": 1, "x_eval": {"rules": rules[number::DOMAINS]}}
        for number in range(DOMAINS)
    ]
    wall, cpu = time.perf_counter(), time.process_time()
    results = Evaluator(DIMENSIONS).score(candidates, domains)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    matches = sum(len(result.triggered) for result in results)
    print(f"{len(results):,} candidates x {len(rules)} rules, {matches:,} matches")
    print(f"{wall:.2f} s wall, {cpu:.2f} s CPU (limit {LIMIT_SECONDS} s)")
    return int(wall >= LIMIT_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
