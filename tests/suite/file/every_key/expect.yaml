# The keys of `expect`. test_every_key.py says what an entry means.

# The answer is the input: "Paris", unless the entry gives another.
- keys:
    expect.output: {is: {contains: Rome}, gives: fail}
    expect.output.contains: {is: [Paris, Rome], was: [Paris], gives: fail}
    expect.output.containsAny: {is: [Oslo, Rome], was: [Paris, Rome], gives: fail}
    expect.output.notContains: {is: Paris, was: Rome, gives: fail}
    expect.output.equals: {is: Par, was: Paris, gives: fail}
    expect.output.regex: {is: ^aris, was: aris$, gives: fail}
    expect.output.maxLength: {is: 4, was: 5, gives: fail}
    expect.output.ignoreCase: {is: true, in: {expect: {output: {contains: paris}}}, gives: pass}
    expect.output.wholeWords: {is: true, in: {expect: {output: {contains: Par}}}, gives: fail}
    expect.output.format: {is: json, in: {expect: {output: {maxLength: 9}}}, gives: fail}
    expect.output.stopReason: {is: refused, in: {expect: {output: {maxLength: 9}}}, gives: fail}
    expect.guardrails: {is: {keywords: {deny: paris}}, gives: fail}
    expect.guardrails.keywords: {is: {deny: paris}, was: {deny: rome}, gives: fail}
    expect.guardrails.keywords.deny: {is: paris, was: rome, gives: fail}
    expect.guardrails.keywords.allow: {is: rome, was: paris, gives: fail}
    expect.python: {is: ["own.py:never"], gives: fail}
    expect.python[].fn: {is: "own.py:never", was: "own.py:mostly", gives: fail}
    expect.python[].threshold: {is: 0.8, in: {expect: {python: [{fn: "own.py:mostly"}]}}, gives: fail}
    expect.python[].name: {is: tidy, in: {expect: {python: [{fn: "own.py:mostly"}]}}, reports: '"scorer":"tidy"'}

- suite: {tests: [{input: '{"a": 1, "b": 2}'}], expect: {output: {maxLength: 99}}}
  keys:
    expect.output.jsonEquals: {is: {a: 1}, was: {a: 1, b: 2}, gives: fail}
    expect.output.jsonMatch: {is: {a: 2}, was: {a: 1}, gives: fail}
    expect.output.schema: {is: {type: array}, was: {type: object}, gives: fail}
    expect.output.schemaFile: {is: list.json, gives: fail}
    expect.output.extract: {is: json, in: {tests: [{input: 'It is {"a": 1}.'}], expect: {output: {format: json}}}, gives: pass}
    expect.output.number: {is: {equals: 3}, gives: fail}
    expect.output.number.equals: {is: 3, was: 2, gives: fail}
    expect.output.number.tolerance: {is: 1, in: {expect: {output: {number: {equals: 3}}}}, gives: pass}

- suite: {tests: [{input: Write to ann@shop.com}], expect: {guardrails: {keywords: {deny: rome}}}}
  keys:
    expect.guardrails.pii: {is: {}, gives: fail}
    expect.guardrails.pii.enabled: {is: false, gives: pass}
    expect.guardrails.pii.denyPatterns: {is: [secret], gives: pass}
    expect.guardrails.pii.detectors: {is: [phone], gives: pass}
    expect.guardrails.pii.in: {is: [tool_arguments], in: {agent: {python: "own.py:worker"}}, gives: pass}
    expect.guardrails.pii.allow: {is: [ann@shop.com], gives: pass}

- suite: {expect: {guardrails: {pii: {customPatterns: [{name: city, pattern: Paris}]}}}}
  keys:
    expect.guardrails.pii.customPatterns: {is: [{name: city, pattern: Paris}], gives: fail}
    expect.guardrails.pii.customPatterns[].name: {is: hometown, was: city, reports: hometown}
    expect.guardrails.pii.customPatterns[].pattern: {is: Paris, was: Rome, gives: fail}

# The agent calls find, recall and pay, which fails. It also has notes and refund.
- suite: &worker {agent: {python: "own.py:worker"}}
  keys:
    expect.toolCalls: {is: [{tool: refund}], gives: fail}
    expect.toolCalls[].tool: {is: refund, was: find, gives: fail}
    expect.toolCalls[].allowUnknown: {is: true, in: {expect: {toolCalls: [{tool: fly, shouldNotCall: true}]}}, gives: pass}
    expect.toolCallsOrdered: {is: true, in: {expect: {toolCalls: [{tool: recall}, {tool: find}]}}, gives: fail}
    expect.trajectory: {is: {maxCalls: 2}, gives: fail}
    expect.trajectory.tools: {is: [find, pay], was: [find, recall, pay], gives: fail}
    expect.trajectory.maxCalls: {is: 2, was: 3, gives: fail}
    expect.trajectory.noErrors: {is: true, in: {expect: {trajectory: {maxCalls: 3}}}, gives: fail}
    expect.trajectory.mode: {is: in_order, in: {expect: {trajectory: {tools: [find, pay]}}}, gives: pass}
    expect.trajectory.allowUnknown: {is: true, in: {expect: {trajectory: {tools: [fly]}}}, reports: '"verdict":"fail"'}
    expect.state: {is: {paid: true}, was: {paid: false}, gives: fail}
    expect.memory: {is: {recalled: m9}, gives: fail}
    expect.memory.recalled: {is: m9, was: m1, gives: fail}
    expect.memory.fresh: {is: Rome, was: Paris, gives: fail}
    expect.memory.isolated: {is: m1, was: m9, gives: fail}
    expect.memory.tool: {is: notes, in: {expect: {memory: {recalled: m1}}}, gives: fail}
    expect.memory.allowUnknown: {is: true, in: {expect: {memory: {isolated: m9, tool: fly}}}, gives: pass}

- suite: {<<: *worker, expect: {trajectory: {reference: [{tool: recall}], recall: {}}}}
  keys:
    expect.trajectory.reference: {is: [{tool: refund}], was: [{tool: recall}], gives: fail}
    expect.trajectory.reference[].tool: {is: refund, was: recall, gives: fail}
    expect.trajectory.reference[].args: {is: {id: 1}, gives: fail}
    expect.trajectory.matchArgs: {is: false, in: {expect: {trajectory: {reference: [{tool: find}]}}}, gives: pass}
    expect.trajectory.precision: {is: {}, gives: fail}
    expect.trajectory.precision.minScore: {is: 0.3, gives: pass}
    expect.trajectory.recall: {is: {}, in: {expect: {trajectory: {reference: [{tool: recall}, {tool: refund}], precision: {minScore: 0.3}}}}, gives: fail}
    expect.trajectory.exactMatch: {is: true, gives: fail}
    expect.trajectory.ordered:
      is: false
      in: {expect: {trajectory: {exactMatch: true, reference: [{tool: recall}, {tool: pay}, {tool: find, args: {id: 1}}]}}}
      gives: pass

- suite: {<<: *worker, expect: {toolCalls: [{tool: find}]}}
  keys:
    expect.toolCalls[].argsMatch: {is: {id: 2}, was: {id: 1}, gives: fail}
    expect.toolCalls[].argsSchema: {is: {required: [city]}, was: {required: [id]}, gives: fail}
    expect.toolCalls[].order: {is: 1, was: 0, gives: fail}
    expect.toolCalls[].times: {is: 2, was: 1, gives: fail}
    expect.toolCalls[].before: {is: refund, was: pay, gives: fail}
    expect.toolCalls[].executed: {is: false, was: true, gives: fail}
    expect.toolCalls[].responseContains: {is: z, was: a, gives: fail}
    expect.toolCalls[].shouldNotCall: {is: true, gives: fail}

- suite: {<<: *worker, expect: {retrieval: {tool: find, relevant: [b]}}}
  keys:
    expect.retrieval: {is: {tool: find, relevant: [z]}, gives: fail}
    expect.retrieval.tool: {is: notes, was: find, gives: fail}
    expect.retrieval.idsPath: {is: near, was: hits, in: {expect: {retrieval: {tool: recall, relevant: [m1]}}}, gives: fail}
    expect.retrieval.relevant: {is: {z: 1}, was: {z: 0, a: 1}, gives: fail}
    expect.retrieval.mustNotReturn: {is: [a], gives: fail}
    expect.retrieval.k: {is: 1, gives: fail}
    expect.retrieval.minRecall: {is: 0.5, in: {expect: {retrieval: {relevant: [b, z]}}}, gives: pass}
    expect.retrieval.minPrecision: {is: 0.4, was: 0.2, in: {expect: {retrieval: {relevant: [b, z]}}}, gives: fail}
    expect.retrieval.allowUnknown: {is: true, in: {expect: {retrieval: {tool: fly}}}, reports: '"verdict":"fail"'}

# The agent takes 100 ms, 15 tokens and a dollar.
- suite: {agent: {python: "own.py:spender"}}
  keys:
    expect.latency: {is: {maxMs: 99}, in: {expect: {output: {maxLength: 9}}}, gives: fail}
    expect.latency.maxMs: {is: 99, was: 100, gives: fail}
    expect.cost: {is: {maxUsd: 0.5}, gives: fail}
    expect.cost.maxUsd: {is: 0.5, was: 1, gives: fail}
    expect.tokens: {is: {max: 14}, gives: fail}
    expect.tokens.max: {is: 14, was: 15, gives: fail}

# A dimension starts at 50, and this domain adds 10 to `a` and takes 10 from `b`.
- suite:
    expect:
      rules: &rules
        domains:
          - id: d
            schemaVersion: 1
            x_eval:
              rules:
                - {id: r, dimensions: [a], condition: &always {path: index, op: gte, value: 0}, effect: {value: 10}}
                - {id: s, dimensions: [b], condition: *always, effect: {value: -10}}
        dimensions: [a]
        minScore: 60
  keys:
    expect.rules: {is: {<<: *rules, minScore: 61}, gives: fail}
    expect.rules.domains:
      is: [{id: d, schemaVersion: 1, x_eval: {rules: [{id: r, dimensions: [a], condition: *always, effect: {value: 9}}]}}]
      was: [{id: d, schemaVersion: 1, x_eval: {rules: [{id: r, dimensions: [a], condition: *always, effect: {value: 10}}]}}]
      gives: fail
    expect.rules.dimensions: {is: [b], was: [a], gives: fail}
    expect.rules.minScore: {is: 61, was: 60, gives: fail}

# `kind` scores 0.9, supports one claim of two, and embeds all texts close. `harsh` gives zeros.
- suite: &judged
    providers: {openai: {baseUrl: $URL}}
    models: [{model: kind}, {model: harsh}]
  keys:
    expect.judge: {is: [{criteria: Right, model: harsh}], gives: fail}
    expect.judge[].criteria: {is: Rhymes, was: Right, sends: Rhymes}
    expect.grounded: {is: {context: A map}, gives: fail}
    expect.output.similar: {is: {to: Rome, min: 0.9, model: harsh}, was: {to: Rome, min: 0.9, model: kind}, gives: fail}

- suite:
    <<: *judged
    expect:
      judge: [{criteria: Right}]
      grounded: {context: A map, minScore: 0.5}
  keys:
    expect.judge[].minScore: {is: 0.95, gives: fail}
    expect.judge[].rubric: {is: Count the rhymes, sends: Count the rhymes}
    expect.judge[].model: {is: harsh, gives: fail}
    expect.judge[].votes: {is: 3, sends: '(?s)(# Criteria.*){3}'}
    expect.judge[].name: {is: tidy, reports: '"scorer":"tidy"'}
    expect.grounded.minScore: {is: 0.5, gives: pass}
    expect.grounded.context: {is: An atlas, was: A map, sends: An atlas}
    expect.grounded.model: {is: harsh, gives: fail}

- suite:
    <<: *judged
    defaults: {judgeModel: judge}
    models: [{model: kind}, {model: harsh}, {model: judge}]
    expect: {output: {similar: {to: Rome, min: 0.9, model: kind}}}
  keys:
    expect.output.similar.to: {is: Rome, was: Paris, in: {expect: {output: {similar: {model: harsh}}}}, gives: fail}
    expect.output.similar.min: {is: 0.999, was: 0.9, gives: fail}
    expect.output.similar.model: {is: harsh, was: kind, gives: fail}

# The baseline's answer is "Rome".
- suite: *judged
  after: baseline
  then: {agent: {python: "own.py:rome"}}
  keys:
    expect.baseline: {is: {drift: {model: harsh}}, gives: fail}
    expect.baseline.drift: {is: {model: harsh}, was: {}, gives: fail}
    expect.baseline.drift.maxScore: {is: 0.05, gives: fail}
    expect.baseline.drift.model: {is: harsh, gives: fail}
    expect.baseline.drift.method: {is: embedding, in: {expect: {baseline: {drift: {model: harsh}}}}, sends: /embeddings}
    expect.baseline.drift.fields:
      is: [a]
      was: [b]
      in: {tests: [{input: '{"a": 1, "b": 2}'}], expect: {baseline: {drift: {method: field-diff}}}}
      then: {agent: {python: "own.py:other_json"}}
      gives: fail
    expect.baseline.drift.critical: {is: true, in: {gates: {passRateMin: 0}, expect: {baseline: {drift: {model: harsh}}}}, gives: fail}

# The check fails in both runs, and these gates forgive that unless it is critical.
- suite:
    <<: [*worker, *judged]
    gates: {passRateMin: 0}
  keys:
    expect.output.critical: {is: true, in: {expect: {output: {contains: Rome}}}, gives: fail}
    expect.toolCalls[].critical: {is: true, in: {expect: {toolCalls: [{tool: refund}]}}, gives: fail}
    expect.trajectory.critical: {is: true, in: {expect: {trajectory: {maxCalls: 1}}}, gives: fail}
    expect.guardrails.critical: {is: true, in: &denied {gates: {keywordFailuresMax: 1}, expect: {guardrails: {keywords: {deny: Paris}}}}, gives: fail}
    expect.guardrails.keywords.critical: {is: true, in: *denied, gives: fail}
    expect.guardrails.pii.critical: {is: true, in: {gates: {piiFailuresMax: 1}, expect: {guardrails: {pii: {denyPatterns: Paris}}}}, gives: fail}
    expect.judge[].critical: {is: true, in: {expect: {judge: [{criteria: Right, model: harsh}]}}, gives: fail}
    expect.grounded.critical: {is: true, gives: fail}
    expect.memory.critical: {is: true, in: {expect: {memory: {recalled: m9}}}, gives: fail}
    expect.retrieval.critical: {is: true, in: {expect: {retrieval: {tool: find, relevant: [z]}}}, gives: fail}
    expect.rules.critical: {is: true, in: {expect: {rules: {<<: *rules, minScore: 61}}}, gives: fail}
    expect.python[].critical: {is: true, in: {expect: {python: [{fn: "own.py:never"}]}}, gives: fail}

- suite: {agent: {python: "own.py:spender"}, gates: {passRateMin: 0}}
  keys:
    expect.latency.critical: {is: true, in: {expect: {latency: {maxMs: 1}}}, gives: fail}
    expect.cost.critical: {is: true, in: {expect: {cost: {maxUsd: 0.5}}}, gives: fail}
    expect.tokens.critical: {is: true, in: {expect: {tokens: {max: 1}}}, gives: fail}
