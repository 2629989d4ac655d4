# Each request keeps one of its KV blocks for ever, so the cache of 512 would run out near request
# 510. The run ends before that: llmbench says leak of kv_blocks, predicts the request, and exits 3.
name: leak-kv
server:
  engine: {model: "builtin:tiny", tp: 2, kv_blocks: 512, fault: leak_kv}
workload:
  prompt_tokens: 16
  output_tokens: 16
stages:
  - {concurrency: 2, requests: 300}
watchdog: {stall: 2s}
