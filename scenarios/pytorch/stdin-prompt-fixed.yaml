# stdin-prompt.yaml, where rank 0 alone reads each line and broadcasts it. It passes.
server:
  command: >
    torchrun --nproc_per_node 2 --rdzv_backend c10d --rdzv_endpoint 127.0.0.1:0
    {dir}/chatbot_fixed.py
  env: {GLOO_SOCKET_IFNAME: lo, PET_LOCAL_ADDR: 127.0.0.1}
api: {kind: stdin, prompt: "> "}
workload: {prompt_tokens: 16}
stages:
  - {concurrency: 1, requests: 4}
watchdog: {stall: 3s}
