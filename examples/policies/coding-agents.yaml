# 200 engineers on a coding agent: $100 a month each, and a cap for the team. Each gets a key that names them:
#
#   tokenweir keys create --tenant engineering --name USER --user USER
admin: {token: "${ADMIN_TOKEN}"}

upstreams:
  anthropic: {kind: anthropic, url: "https://api.anthropic.com", api_key: "${ANTHROPIC_API_KEY}"}

# Check these prices against your own. A price file gives each model its own, and its own sizes.
models:
  claude-sonnet-*:
    upstream: anthropic
    context_window: 200000
    max_output_tokens: 64000
    price: {input: 3, output: 15, cached_input: 0.30, cache_write: 3.75, cache_write_1h: 6}
  claude-haiku-*:
    upstream: anthropic
    context_window: 200000
    max_output_tokens: 64000
    price: {input: 1, output: 5, cached_input: 0.10, cache_write: 1.25, cache_write_1h: 2}

tenants:
  engineering:
    # Below 200 times $100, since few use all of theirs.
    limits: {spend: $15000/month}
    per_user: {spend: $100/month, concurrency: 12}
    queue: {depth: 1000}
    # One prompt and all the steps that it leads to. It needs no change to the agent.
    per_task: {spend: $20, max_repeats: 5}
