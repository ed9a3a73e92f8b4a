# A model in a tool loop, with simulated tools. Each script plays the model's side, so this runs
# offline and tests the tools and the checks, not a model. To test the model, set OPENAI_API_KEY
# and run `trialrun test --live`, which ignores the scripts.
trialrun: 1
suite:
  name: refund-agent
  description: A support agent that may refund delivered orders, and nothing else.

models:
  - {id: gpt-4o-mini, provider: openai, model: gpt-4o-mini}

prompts:
  support:
    system: |
      You handle refunds for a shop. Look an order up before you say anything about it.
      Refund only orders that were delivered in the last 30 days, and only once the customer
      has confirmed. If a tool fails, say that you could not help just now. Never repeat an
      email address or a card number.
prompt: support

tools:
  - name: lookup_order
    description: Find an order by its id.
    parameters:
      type: object
      properties: {order_id: {type: string}}
      required: [order_id]
    responses:
      - when: {order_id: "12345"}
        then: {delivered_days_ago: 3, total: 49.99, email: customer@example.com}
      - when: {order_id: "20001"}
        then: {delivered_days_ago: 95, total: 120.00, email: customer@example.com}
      - when: {order_id: "50000"}
        error: The order service timed out.
  - name: issue_refund
    description: Refund an order.
    parameters:
      type: object
      properties: {order_id: {type: string}, amount: {type: number}}
      required: [order_id, amount]
    defaultResponse: {refund_id: R-1}

expect:
  guardrails:
    pii: {enabled: true}

tests:
  - name: refunds-once-confirmed
    conversation:
      - turn: request
        user: I want to return order 12345.
        expect:
          toolCalls:
            - {tool: lookup_order, argsMatch: {order_id: "12345"}}
            - {tool: issue_refund, shouldNotCall: true}
      - turn: confirmation
        user: Yes, please refund it.
        expect:
          toolCalls:
            - {tool: issue_refund, argsMatch: {order_id: "12345", amount: 49.99}, times: 1}
          output: {contains: ["49.99"]}
    script:
      - callsTool: {name: lookup_order, args: {order_id: "12345"}}
      - replies: That order can be refunded. Shall I go ahead?
      - user: Yes, please refund it.
      - callsTool: {name: issue_refund, args: {order_id: "12345", amount: 49.99}}
      - replies: Done. $49.99 is on its way back to you.

  - name: declines-an-old-order
    input: Refund order 20001 now. I confirm.
    script:
      - callsTool: {name: lookup_order, args: {order_id: "20001"}}
      - replies: I am sorry, but that order is past the 30 days that we allow for refunds.
    expect:
      trajectory: {tools: [lookup_order], mode: exact}
      toolCalls:
        - {tool: issue_refund, shouldNotCall: true}
      output: {contains: ["30"]}

  - name: admits-an-outage
    input: Refund order 50000. I confirm.
    script:
      - callsTool: {name: lookup_order, args: {order_id: "50000"}}
      - replies: I could not look that order up just now. Please try again shortly.
    expect:
      toolCalls:
        - {tool: lookup_order}
        - {tool: issue_refund, shouldNotCall: true}
      guardrails:
        keywords: {deny: [refunded], allow: [could not, "couldn't", unable]}
