# Rank 1 keeps 256 KiB of heap for each request. Every request succeeds, but llmbench says leak of
# rss, gives the rate and the process, and exits 3.
name: leak-memory
server:
  engine: {model: "builtin:tiny", tp: 2, fault: "leak_memory:rank=1,bytes=256KiB"}
workload:
  prompt_tokens: 16
  output_tokens: 16
stages:
  - {concurrency: 2, requests: 300}
watchdog: {stall: 2s}
