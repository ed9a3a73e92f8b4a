trialrun: 1
suite: capitals
providers:
  openai: {baseUrl: "http://127.0.0.1:18080/v1"}
models:
  - {id: small, provider: openai, model: SmolLM2-135M-Instruct, params: {temperature: 0, maxTokens: 200}}
prompts:
  ask: {system: Answer in one sentence.}
prompt: ask
tests:
  - {name: italy, input: "What is the capital of Italy?", expect: {output: {contains: [Rome]}}}
  - {name: france, input: "What is the capital of France?", expect: {output: {contains: [Paris]}}}
  - {input: "What is the capital of Spain?", split: new-sealed, expect: {output: {contains: [Madrid]}}}
