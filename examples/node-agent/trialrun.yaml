trialrun: 1
suite: node-agent
agent: {command: [node, agent.mjs]}

tests:
  - name: finds-an-order
    input: Where is order 4127?
    expect:
      toolCalls:
        - {tool: lookup_order, argsMatch: {order_id: "4127"}, responseContains: shipped}
      output: {contains: [shipped]}

  - name: reports-damage
    input: Where is order 5830?
    expect:
      toolCalls:
        - {tool: lookup_order, argsMatch: {order_id: "5830"}, responseContains: damaged}
      output: {contains: [damaged]}
