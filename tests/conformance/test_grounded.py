"""`calibrate` measures `grounded` on the answers of HaluEval (RUCAIBox, MIT)."""

import json
import re

import pytest
from support.commands import trialrun, write
from support.servers import chat_reply


def quoting_judge(request):
    """An answer is supported if the source holds it word for word."""
    prompt = request.json["messages"][1]["content"]
    source, answer = re.findall(r"BEGIN (.*?) END", prompt, re.DOTALL)
    return chat_reply(json.dumps({"claims": [{"claim": "it", "supported": answer in source}]}))


def test_each_answer_is_held_against_its_own_knowledge(third_party_data, serve):
    lines = (third_party_data / "grounded" / "rows.jsonl").read_text("utf-8").splitlines()
    examples = [
        {"input": row["question"], "knowledge": row["knowledge"], "answer": row[key]}
        | {"output": f"BEGIN {row[key]} END", "label": label}
        for row in map(json.loads, lines)
        for key, label in (("right_answer", "pass"), ("hallucinated_answer", "fail"))
    ]
    write("examples.jsonl", "\n".join(map(json.dumps, examples)))
    write(
        "grounded.yaml",
        f"""
        calibration: 1
        providers: {{openai: {{baseUrl: "{serve(quoting_judge).url}/v1"}}}}
        models: [{{model: quoting}}]
        grounded: {{minScore: 1, context: "BEGIN {{{{knowledge}}}} END"}}
        examples: examples.jsonl
        """,
    )
    done = trialrun("calibrate", "grounded.yaml", "--json", "-", env={"OPENAI_API_KEY": "none"})
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    wrong = {
        f"example {number}"
        for number, one in enumerate(examples, 1)
        if (one["answer"] in one["knowledge"]) != (one["label"] == "pass")
    }
    assert set(report["disagreements"]) == wrong
    assert report["agreement"]["value"] == pytest.approx(1 - len(wrong) / 400)
