# A policy to try with `tokenweir simulate`. Nothing is sent to the URL.
#
#   tokenweir simulate --config examples/simulate.yaml --scenario flood --against none
upstreams:
  gpu:
    kind: vllm
    url: http://127.0.0.1:8000/v1
    capacity:
      concurrency: 32
      kv_tokens: 200000
      long_context: {above: 32000, share: 25%, limits: {input_tokens: 150000/min}}
      metrics_url: http://127.0.0.1:8000/metrics

models:
  chat:
    upstream: gpu
    tokenizer: o200k_base
    context_window: 131072
    price: {input: 2.50, output: 10}

tiers:
  standard:
    max_output_tokens: 4000
    output_tranche: 512
    limits:
      requests: 600/min
      output_tokens: 60000/min
      concurrency: 24
      spend: $50/day
    per_key: {requests: 300/min}

tenants:
  acme:
    tier: standard
    keys:
      - {name: app, secret: only-for-simulation}
