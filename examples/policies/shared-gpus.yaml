# Two vLLM machines shared by 40 labs. What is scarce is the engines, so there are no spend caps: a lab can use
# all that is idle, and gives way when others come. The prices only show each lab what it used.
admin: {token: "${ADMIN_TOKEN}"}

upstreams:
  gpus:
    kind: vllm
    api_key: "${VLLM_API_KEY}"
    replicas:
      - {url: "http://gpu-1:8000/v1", capacity: {metrics_url: "http://gpu-1:8000/metrics"}}
      - {url: "http://gpu-2:8000/v1", capacity: {metrics_url: "http://gpu-2:8000/metrics"}}
    # Of each machine. `tokenweir calibrate` measures these.
    capacity: {concurrency: 32, kv_tokens: 327680, long_context: {above: 32000, share: 25%}}

models:
  llama:
    upstream: gpus
    upstream_model: meta-llama/Llama-3.1-70B-Instruct
    context_window: 131072
    price: {input: 0.20, output: 0.60}

# tokenweir tenants set LAB --tier lab
tiers:
  lab:
    max_output_tokens: 8000
    queue: {depth: 500, wait: 5min}
