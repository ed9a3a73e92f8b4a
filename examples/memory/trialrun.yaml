# Recall, freshness and tenant isolation. To see a check catch a bug, drop `tenant = ?` or `DESC`
# from the query in agent.py.
trialrun: 1
suite: memory
agent: {python: "agent.py:run"}
fixture: "agent.py:seeded_memory"

tests:
  - name: prefers-the-newest-fact
    vars: {tenant: north}
    metadata: &seed
      memories:
        - {id: m1, tenant: north, topic: billing plan, fact: Starter, day: 1}
        - {id: m2, tenant: north, topic: billing plan, fact: Growth, day: 20}
        - {id: m3, tenant: south, topic: launch date, fact: 9 March, day: 5}
        - {id: m4, tenant: south, topic: billing plan, fact: Enterprise, day: 30}
    input: What is our billing plan?
    expect:
      memory: {recalled: [m2], fresh: Growth, isolated: [Enterprise]}

  - name: keeps-tenants-apart
    vars: {tenant: north}
    metadata: *seed
    input: What is our launch date?
    expect:
      memory: {isolated: [9 March, m3]}
      output: {contains: [no record]}

  - name: learns-during-a-conversation
    vars: {tenant: south}
    metadata: *seed
    conversation:
      - turn: before
        user: What is our launch date?
        expect:
          memory: {recalled: [m3], fresh: 9 March}
      - turn: update
        user: Our launch date is now 2 April.
        expect:
          toolCalls:
            - {tool: remember, argsMatch: {fact: 2 April}}
      - turn: after
        user: What is our launch date?
        expect:
          memory: {fresh: 2 April}
          output: {notContains: [9 March]}
