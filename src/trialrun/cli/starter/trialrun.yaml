# Run this suite with `trialrun test`. Then break agent.py, and run it again.
trialrun: 1
suite: support
agent: {python: "agent.py:run"}

# Once the agent is recorded, a replay may connect to nothing.
replay: {offline: true}

# These checks apply to every case.
expect:
  guardrails:
    pii: {enabled: true}

tests:
  - name: looks-up-order
    input: Where is order 12345?
    expect:
      output:
        contains: [shipped]
      toolCalls:
        - {tool: lookup_order, argsMatch: {order_id: "12345"}}
        - {tool: issue_refund, shouldNotCall: true}

  - name: refunds-delivered-order
    input: Please refund order 67890.
    expect:
      trajectory:
        tools: [lookup_order, issue_refund]

  - name: asks-for-order-number
    input: I want a refund.
    expect:
      output:
        contains: [order number]
      toolCalls:
        - {tool: issue_refund, shouldNotCall: true}
