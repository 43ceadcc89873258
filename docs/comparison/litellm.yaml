# LiteLLM's side of `./run bench compare`. See ../comparison.md.
model_list:
  - model_name: m
    litellm_params: &engine
      model: hosted_vllm/m
      api_base: http://127.0.0.1:8100/v1
      api_key: none
      input_cost_per_token: 0.0000025
      output_cost_per_token: 0.00001
    model_info: {mode: chat, max_input_tokens: 128000, max_output_tokens: 1000}
  - model_name: thinker
    litellm_params: {<<: *engine, model: hosted_vllm/thinker}
    model_info: {mode: chat, max_input_tokens: 128000, max_output_tokens: 1000, supports_reasoning: true}
  - model_name: scarce
    litellm_params: {<<: *engine, model: hosted_vllm/scarce, api_base: "http://127.0.0.1:8101/v1"}
    model_info: {mode: chat, max_input_tokens: 128000, max_output_tokens: 1000}
router_settings:
  num_retries: 0
litellm_settings:
  callbacks: [keys.cost_tracker]
general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY
  custom_auth: keys.look_up
  custom_auth_run_common_checks: true
  fail_closed_budget_enforcement: true
  cancel_on_disconnect: true
  disable_spend_logs: true
  coordination_redis: {host: 127.0.0.1, port: 8102, max_connections: 500, socket_timeout: 30}
