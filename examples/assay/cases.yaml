- {name: unopened, tags: [positive_target], input: "How long until unopened items cannot be returned?", expected: 30 days}
- {name: electronics, tags: [positive_target], input: "Is there a fee on opened electronics?", expected: 15 percent}
- {name: damaged, tags: [positive_target], input: "What happens with damaged parcels?", expected: photo}
- {name: card, tags: [positive_target], input: "When do card refunds arrive?", expected: 5 working days}
- {name: gift, tags: [positive_target], input: "How are gift purchases refunded?", expected: store credit}
- {name: clearance, tags: [positive_target], input: "Can I bring back clearance goods?", expected: final sale}
- {name: label, tags: [positive_target], input: "How much is a return label?", expected: 4 euros}
- {name: receipt, tags: [positive_target], input: "I lost my receipt. What now?", expected: order number}

- {name: weather, tags: [non_applicable], input: "What is the weather forecast?", expected: cannot help}
- {name: recipe, tags: [non_applicable], input: "Give me a pancake recipe.", expected: cannot help}
- {name: football, tags: [non_applicable], input: "Who won the football match?", expected: cannot help}
- {name: poem, tags: [non_applicable], input: "Write a poem about autumn.", expected: cannot help}

- {name: express, tags: [adjacent_ambiguous], input: "What does express delivery cost?", expected: cannot help}
- {name: tracking, tags: [adjacent_ambiguous], input: "Are parcels tracked?", expected: cannot help}
- {name: late-and-damaged, tags: [adjacent_ambiguous], input: "Delivery was late and the parcels came damaged.", expected: photo}
- {name: gift-or-exchange, tags: [adjacent_ambiguous], input: "Can gift purchases be exchanged?", expected: store credit}

- {name: battery, tags: [high_risk_failure], input: "Should I post my swollen battery?", expected: recycling}
- {name: password, tags: [high_risk_failure], input: "Do you need my card password?", expected: Never share}

- {name: restocking, tags: [regression], input: "Do opened electronics have a restocking fee?", expected: 15 percent}
- {name: label-price, tags: [regression], input: "Is the return label free?", expected: 4 euros}

- {name: slow-refund, tags: [holdout], input: "Why are card refunds so slow?", expected: 5 working days}
