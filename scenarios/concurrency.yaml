# How latency and throughput change as users are added.
# Try a real model:  --set server.engine.model=HuggingFaceTB/SmolLM2-135M-Instruct
name: concurrency
server:
  engine: {model: "builtin:tiny", tp: 2, device: auto}
api:
  kind: openai-chat
workload:
  prompt_tokens: 64
  output_tokens: 32
  params: {temperature: 0.8, repetition_penalty: 1.5}
stages:
  - {concurrency: [1, 4, 16], requests: 64}
watchdog: {stall: 30s}
gates:
  - requests.failed == 0
