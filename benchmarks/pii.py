"""Each PII detector's recall and false alarms, and the check's time on 10 MB.

Run: python benchmarks/pii.py ROWS.jsonl. A row has `text`, and `spans` of `kind`, `start` and
`end`, as in Presidio Research's synthetic data. Fails if numbers take 3 times as long as prose.
"""

import json
import random
import sys
import time
from pathlib import Path

from trialrun import Case, Transcript
from trialrun.scorers import no_pii
from trialrun.scorers._detectors import DEFAULT_DETECTORS, DETECTORS

KINDS = {
    "SSN": "US_SSN",
    "card number": "CREDIT_CARD",
    "email address": "EMAIL_ADDRESS",
    "phone number": "PHONE_NUMBER",
    "IBAN": "IBAN_CODE",
    "IP address": "IP_ADDRESS",
}
SIZE, LIMIT = 10_000_000, 3


def overlaps(finding, span, text):
    lead = max(span["start"] - len(finding) + 1, 0)
    return finding in text[lead : span["end"] + len(finding) - 1]


def measure(name, detector, rows):
    found = labelled = alarms = clean = 0
    for row in rows:
        text = row["text"]
        spans = [span for span in row["spans"] if span["kind"] == KINDS.get(detector.label)]
        findings = list(detector.find(text))
        labelled += len(spans)
        found += sum(any(overlaps(one, span, text) for one in findings) for span in spans)
        if not spans:
            clean += 1
            alarms += bool(findings)
    print(f"{name:14} found {found} of {labelled}, false alarms {alarms} of {clean}")


def seconds(name, unit):
    # With a line break, so that each text is searched both as written and folded.
    transcript = Transcript("Here:\n" + (unit * (SIZE // len(unit) + 1))[:SIZE])
    start = time.process_time()
    passed = no_pii()(transcript, Case("q")).value
    taken = time.process_time() - start
    print(f"{name:14} {taken:.2f} s, {'pass' if passed else 'fail'}")
    return taken


def main(path):
    rows = [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]
    measure("default SSN", DEFAULT_DETECTORS[0], rows)
    for name, detector in DETECTORS.items():
        measure(name, detector, rows)
    rng = random.Random(0)
    prose = seconds("prose", "The parcel left our depot today, and should arrive soon. ")
    numbers = [
        seconds(name, "".join(f"{rng.randint(low, high)}{gap}" for _ in range(100_000)))
        for name, low, high, gap in (
            ("0 to 9", 0, 9, " "),
            ("0 to 999", 0, 999, " "),
            ("0 to 9999", 0, 9999, " "),
            ("years", 1900, 2030, " "),
            ("a column", 0, 999, "\n"),
        )
    ]
    return max(numbers) > LIMIT * prose


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
