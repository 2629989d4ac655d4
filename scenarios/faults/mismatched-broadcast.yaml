# Rank 2 swallows an exception in the middle of a step and loops back to the broadcast that starts
# the next, while its peers go on to all-reduce. The server hangs, and llmbench exits 3.
name: mismatched-broadcast
server:
  engine:
    model: "builtin:tiny"
    tp: 4
    fault: "wrong_op:rank=2,request=12"
workload:
  prompt_tokens: 32
  output_tokens: 16
stages:
  - {concurrency: 1, requests: 32}
watchdog: {stall: 3s}
