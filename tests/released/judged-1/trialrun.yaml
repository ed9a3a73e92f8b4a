trialrun: 1
suite: judged
agents:
  code: {python: "agent.py:run"}
  log: {transcripts: log.jsonl}
providers: {openai: {baseUrl: "{{env.MODEL_URL}}"}}
models: [{model: gpt-4o-mini}]
tests:
  - {name: greets, input: Hello, expect: {judge: [{criteria: "It obeys the system prompt: {{output}}"}]}}
