# The workers call chat_completion where rank 0 calls text_completion. It raises, a catch-all hides
# that, and they loop back to the broadcast while rank 0 goes on to all-reduce. llmbench says
# op_mismatch, blames the workers, and exits 3. It needs torchrun on the PATH.
server:
  command: >
    torchrun --nproc_per_node 3 --rdzv_backend c10d --rdzv_endpoint 127.0.0.1:0
    {dir}/server.py {port}
  env: {GLOO_SOCKET_IFNAME: lo, PET_LOCAL_ADDR: 127.0.0.1}
api:
  kind: http
  path: /llama/
  body: {prompts: ["{prompt}"], max_gen_len: "{max_tokens}"}
  text: results[0].generation
workload: {prompt_tokens: 16, output_tokens: 4}
stages:
  - {concurrency: 1, requests: 8}
watchdog: {stall: 3s}
