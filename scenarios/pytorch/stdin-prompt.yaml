# Both ranks read stdin, and only one gets the line. It goes on to all-reduce while the other still
# reads. llmbench says missing_rank with the cause stdin_read, and exits 3. It needs torchrun on the
# PATH.
server:
  command: >
    torchrun --nproc_per_node 2 --rdzv_backend c10d --rdzv_endpoint 127.0.0.1:0
    {dir}/chatbot.py
  env: {GLOO_SOCKET_IFNAME: lo, PET_LOCAL_ADDR: 127.0.0.1}
api: {kind: stdin, prompt: "> "}
workload: {prompt_tokens: 16}
stages:
  - {concurrency: 1, requests: 4}
watchdog: {stall: 3s}
