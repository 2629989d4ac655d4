# Rank 2 dies of SIGSEGV in the middle of a step, and rank 0 then ends the others. llmbench says
# dead_rank, blames rank 2 and not those that followed it, and exits 3.
name: crash
server:
  engine: {model: "builtin:tiny", tp: 4, fault: "crash:rank=2,request=12"}
workload:
  prompt_tokens: 32
  output_tokens: 16
stages:
  - {concurrency: 2, requests: 32}
watchdog: {stall: 2s}
