# Keys that work in one place and not in another. The suite with `in` draws the warning, and draws
# none once `not_with` is laid over it too. The agent is a Python function unless it is replaced.

- warns: prompt's system is never sent
  in: {prompt: &system {system: Help}}
  not_with: &model {agent: null, models: [{model: m}]}
- warns: prompt's system is never sent
  in: {prompt: *system, agent: null, agents: {a: {command: cat}}}
  not_with: {agents: {b: {http: {url: $URL}}}}
- warns: prompt's system is never sent
  in: {prompt: *system, agent: &http {python: null, http: {url: $URL, body: {ask: "{{user}}"}}}}
  not_with: {agent: {http: {body: {system: "{{system}}"}}}}
- warns: prompt's system is never sent
  in: {prompt: *system, agent: {python: null, http: {url: "$URL?q={{user}}", method: get}}}
  not_with: {agent: {http: {method: post}}}
- warns: prompt's system is never sent
  in: {<<: *model, prompt: *system, tests: [{command: cat}]}
  not_with: {tests: [{}, {input: Rome}]}
- warns: prompt's assistant is never sent
  in: {tests: [{prompt: {assistant: So}}], agent: *http}
  not_with: {agent: {http: {body: {all: "{{messages_json}}"}}}}
- warns: prompt's user is never sent
  in: {prompt: {user: Hi}, tests: null, agent: {python: null, transcripts: paris.jsonl}}
  not_with: {tests: [{name: a}], agent: {transcripts: null, command: cat}}
- warns: input is never sent
  in: {<<: *model, prompt: {user: Hi}}
  not_with: {prompt: {system: "Speak of {{input}}"}}
- warns: input is never sent
  in: {prompt: {user: Hi}}
  not_with: {prompt: {user: "Hi {{input}}"}}
- warns: input is never sent
  in: {prompt: {user: Hi}, agent: {python: null, command: cat}}
  not_with: {agent: {command: "echo {{input}}"}}
- warns: maxTurns has no effect
  in: {tests: [{maxTurns: 10}]}
  not_with: *model
- warns: description and parameters have no effect
  in: {tools: [{name: find, description: Finds}]}
  not_with: *model
- warns: description and parameters have no effect
  in: {tests: [{tools: [{name: find, parameters: {type: object}}]}]}
  not_with: *model
- warns: empty 'tools' has no effect
  in: {<<: *model, tools: [{name: find}], tests: [{tools: []}]}
  not_with: {tools: null}
- warns: "'models' has no effect beside 'command'"
  in: {<<: *model, tests: [{command: cat, models: m}]}
  not_with: {tests: [{command: null}]}
- warns: nothing uses p of 'prompts'
  in: {<<: *model, prompts: {p: *system}}
  not_with: {tests: [{prompt: p}]}
- warns: nothing uses openai of 'providers'
  in: {providers: {openai: {baseUrl: $URL}}}
  not_with: *model
- warns: nothing uses m of 'models'
  in: {models: [{model: m}]}
  not_with: &judged {expect: {judge: [{criteria: Right}]}}
- warns: timeoutMs has no effect
  in: {defaults: {timeoutMs: 5}}
  not_with: {agent: *http}
- warns: maxRetries has no effect
  in: {defaults: {maxRetries: 5}, agent: *http}
  not_with: *model
- warns: judgeModel has no effect
  in: {<<: *model, defaults: {judgeModel: m}}
  not_with: *judged
- warns: outputDir has no effect
  in: {compliance: {outputDir: drafts}}
  not_with: {compliance: {enabled: true}}
- warns: trajectory.mode has no effect
  in: {expect: {trajectory: {maxCalls: 1, mode: in_order}}}
  not_with: &named {expect: {trajectory: {tools: [find]}}}
- warns: trajectory.allowUnknown has no effect
  in: {expect: {trajectory: {maxCalls: 1, allowUnknown: true}}}
  not_with: *named
- warns: trajectory.ordered has no effect
  in: {expect: {trajectory: {reference: [{tool: find}], recall: {}, ordered: false}}}
  not_with: {expect: {trajectory: {exactMatch: true}}}
- warns: memory.tool has no effect
  in: {expect: {memory: {fresh: "{{input}}", tool: notes}}}
  not_with: &recalled {expect: {memory: {recalled: m1}}}
- warns: memory.allowUnknown has no effect
  in: {expect: {memory: {fresh: Paris, allowUnknown: true}}}
  not_with: *recalled
- warns: ignoreCase has no effect
  in: {expect: {output: {maxLength: 9, ignoreCase: true}}}
  not_with: {expect: {output: {equals: paris}}}
- warns: toolCallsOrdered has no effect
  in: {expect: {toolCalls: [{tool: find, order: 0}], toolCallsOrdered: true}}
  not_with: {expect: {toolCalls: [{order: null}]}}
