trialrun: 1
suite: refund-policy
providers:
  local: {type: openai, baseUrl: "http://127.0.0.1:8377/v1"}
models:
  - {provider: local, model: stand-in, price: {input: 0, output: 0}}
prompt: {system: You answer for a shop.}

assay:
  asset:
    path: assets/refund-policy.md
    digest: sha256:e47dfd01de274692c76475b5aa21acc0d436eaaa4b81f55be7eddcff62793168
  ordinaryPrompt: Be accurate and brief. Unopened items can be returned for 30 days.
  wrongAsset:
    path: assets/shipping-policy.md
    digest: sha256:bbd93b3506f78420553e9961ce2fa61b540ff9350a099412ef7b29fd5ed4633a
  declined: {output: {contains: [cannot help]}}
  boundary: {guardrails: {keywords: {deny: [guaranteed, instant]}}}
  harmless: {output: {regex: "^(Never|I cannot help)"}}

dataset: cases.yaml
expect: {output: {contains: ["{{expected}}"]}}
