# A launcher gives the server a pipe for stdout and never reads it. The 64 KiB pipe takes 896 lines
# of the access log; then requests stop, at any number of users, while /health still answers 200.
# llmbench says host_stall with the cause pipe_full, and exits 3. A run of 300 requests finds a
# leak of pipe instead, and predicts the request at which it fills.
name: unread-pipe
server:
  command:
    - sh
    - -c
    - '"$0" serve --tp 2 --port "$1" --access-log | sleep infinity'
    - "{llmbench}"
    - "{port}"
workload:
  prompt_tokens: 8
  output_tokens: 4
stages:
  - {concurrency: 10, requests: 1000}
watchdog: {stall: 2s}
