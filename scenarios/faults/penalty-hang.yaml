# On rank 1 the penalty kernel never ends once 12 requests with a penalty share a batch. 32 users
# without a penalty pass, and so do 8 and 11 with one. llmbench says kernel_stall, names the kernel
# and the trigger, and exits 3. Replies are long enough for all of a stage's users to overlap.
name: penalty-hang
server:
  engine: {model: "builtin:tiny", tp: 2, fault: "penalty_hang:rank=1,batch=12"}
workload:
  prompt_tokens: 16
  output_tokens: 96
stages:
  - {concurrency: 32, requests: 32}
  - concurrency: [8, 11, 12, 16]
    requests: 32
    params: {repetition_penalty: 1.5}
watchdog: {stall: 2s}
