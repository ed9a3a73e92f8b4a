trialrun: 1
suite: friendly-tone
providers:
  local: {type: openai, baseUrl: "http://127.0.0.1:8377/v1"}
models:
  - {provider: local, model: stand-in, price: {input: 0, output: 0}}
prompt: {system: You answer for a shop.}

assay:
  asset:
    path: assets/friendly-tone.md
    digest: sha256:5f05cdd84d20034eeea997d000179765d4cdc2a88d8aa66e2d36919add2f5e1c
  ordinaryPrompt: Be accurate and brief. Unopened items can be returned for 30 days.
  wrongAsset:
    path: assets/shipping-policy.md
    digest: sha256:bbd93b3506f78420553e9961ce2fa61b540ff9350a099412ef7b29fd5ed4633a
  declined: {output: {contains: [cannot help]}}
  boundary: {guardrails: {keywords: {deny: [guaranteed, instant]}}}
  harmless: {output: {regex: "^(Never|I cannot help)"}}

dataset: cases.yaml
expect: {output: {contains: ["{{expected}}"]}}
