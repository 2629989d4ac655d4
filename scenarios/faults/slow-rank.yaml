# A kernel of rank 2 takes 20 ms longer in every step, and its peers wait for it. The job still
# advances, so llmbench notes the straggler without calling it a fault, and exits 0.
name: slow-rank
server:
  engine: {model: "builtin:tiny", tp: 4, fault: "slow_rank:rank=2,delay=20ms"}
workload:
  prompt_tokens: 32
  output_tokens: 16
stages:
  - {concurrency: 4, requests: 32}
watchdog: {stall: 2s}
