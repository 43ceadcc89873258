# A SaaS with free and paid tiers. Its back end makes each customer a tenant through the admin API.
admin: {token: "${ADMIN_TOKEN}"}

upstreams:
  openai: {kind: openai, url: "https://api.openai.com/v1", api_key: "${OPENAI_API_KEY}"}

models:
  small:
    upstream: openai
    upstream_model: gpt-4o-mini
    context_window: 128000
    max_output_tokens: 16384
    price: {input: 0.15, output: 0.60, cached_input: 0.075}
  large:
    upstream: openai
    upstream_model: gpt-4o
    context_window: 128000
    max_output_tokens: 16384
    price: {input: 2.50, output: 10, cached_input: 1.25}
    fallback: small

limits: {spend: $20000/month}

tiers:
  free:
    # Sign-ups cost nothing, so all free tenants together get a cap of their own.
    pool: {spend: $50/day}
    models: [small]
    max_input_tokens: 16000
    max_output_tokens: 1000
    limits: {requests: {rate: 10/min, burst: 5}, concurrency: 2, spend: $0.10/day}
  paid:
    weight: 4
    max_output_tokens: 4000
    limits: {requests: 600/min, concurrency: 16, spend: [$20/day, $200/month]}
    # The last $2 of a day go to the small model, so that the product keeps working.
    by_model: {large: {spend: $18/day}}
    when_spent: [fallback]
