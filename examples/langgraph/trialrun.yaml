trialrun: 1
suite: langgraph
agent: {python: "agent.py:answer"}

tests:
  - name: finds-an-order
    input: Where is order 4127?
    expect:
      toolCalls:
        - {tool: lookup_order, argsMatch: {order_id: "4127"}, responseContains: shipped}
        - {tool: issue_refund, shouldNotCall: true}
      output: {contains: [shipped]}

  - name: refunds-when-asked
    input: Please refund order 5830.
    expect:
      toolCalls:
        - {tool: issue_refund, argsMatch: {order_id: "5830"}, times: 1, executed: true}
      output: {contains: [refunded]}
