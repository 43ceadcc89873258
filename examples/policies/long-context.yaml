# A customer whose agent reads 150,000-token contracts. One such request must always fit; a loop of them must not.
upstreams:
  gpu:
    kind: vllm
    url: "http://gpu:8000/v1"
    api_key: "${VLLM_API_KEY}"
    capacity: {concurrency: 64, kv_tokens: 1048576, long_context: {above: 32000, share: 25%}}

models:
  large: {upstream: gpu, tokenizer: o200k_base, context_window: 262144, price: {input: 2.50, output: 10}}

mcp_servers:
  work:
    url: "http://tools:9000/mcp"
    tools:
      retrieve: {units: 1, read_only: true}
      search: {units: 5, read_only: true, price_per_call: $0.01}
      run_code: {units: 50, timeout: 2min}

tenants:
  contracts:
    max_input_tokens: 200000
    max_output_tokens: 8000
    tools: [work/*]
    # A request that the bucket can't take yet waits for it.
    queue: {wait: 2min}
    retries: {per_request: 1, share: 10%, floor: 2}
    limits:
      # The burst holds two of the largest requests.
      input_tokens: {rate: 6M/hour, burst: 400k}
      retries: 20/hour
      tool_units: 5000/hour
      spend: [$200/day, $3000/month]
    per_task: {steps: 50, tool_calls: 20, tool_units: 200, spend: $15, deadline: 30min, max_repeats: 3}
    keys:
      - {name: agent, secret: "${CONTRACTS_KEY}"}
