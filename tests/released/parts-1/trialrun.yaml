trialrun: 1
suite: colours
agent: {python: "agent.py:run"}
expect: {output: {regex: "^[A-Z]+$"}}
gates: {passRateMin: 0.8}
tests: [{input: red}, {input: green}, {input: sky blue}, {input: pink}, {input: grey}, {input: teal}]
