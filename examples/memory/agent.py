"""An assistant with a real SQLite memory. Rules stand in for a model, so that it runs offline."""

import re
import sqlite3
from contextlib import closing, contextmanager

SCHEMA = "CREATE TABLE memories (id TEXT PRIMARY KEY, tenant TEXT, topic TEXT, fact TEXT, day INT)"


@contextmanager
def seeded_memory(trial):
    """The fixture: each trial gets a database of its own, holding its case's memories."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(SCHEMA)
        db.executemany(
            "INSERT INTO memories VALUES (:id, :tenant, :topic, :fact, :day)",
            trial.case.metadata["memories"],
        )
        trial.state["db"] = db
        yield


def recall(db, tenant, topic):
    rows = db.execute(
        "SELECT id, fact FROM memories WHERE tenant = ? AND topic = ? ORDER BY day DESC",
        (tenant, topic),
    )
    return [{"id": memory_id, "fact": fact} for memory_id, fact in rows]


def remember(db, tenant, topic, fact):
    (day,) = db.execute("SELECT coalesce(max(day), 0) + 1 FROM memories").fetchone()
    db.execute(
        "INSERT INTO memories VALUES (?, ?, ?, ?, ?)", (f"new-{day}", tenant, topic, fact, day)
    )
    return {"id": f"new-{day}"}


def run(message, trial):
    db, tenant = trial.state["db"], trial.case.vars["tenant"]
    trial.declare_tools(["recall", "remember"])

    if told := re.fullmatch(r"Our (.+) is now (.+)\.", message):
        topic, fact = told.groups()
        stored = remember(db, tenant, topic, fact)
        trial.record_tool_call("remember", {"topic": topic, "fact": fact}, stored)
        return "Noted."

    if asked := re.fullmatch(r"What is our (.+)\?", message):
        found = recall(db, tenant, asked[1])
        trial.record_tool_call("recall", {"topic": asked[1]}, found)
        return f"Your {asked[1]} is {found[0]['fact']}." if found else "I have no record of that."

    return "Tell me a fact, or ask me for one."
