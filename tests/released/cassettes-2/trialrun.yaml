trialrun: 1
suite: channels
agent: {python: "agent.py:run"}
replay: {http: ["env:SHOP_URL"], mcp: true, offline: true}
defaults: {repeat: 2}
expect:
  output: {contains: [welcome]}
  toolCalls: [{tool: issue_refund, executed: true}]
tests:
  - {name: open, input: Hello}
  - {name: hidden, input: Good day, split: new-sealed}
