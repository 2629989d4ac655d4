# Every rank samples for itself, and rank 2 has other random numbers. Sooner or later it alone draws
# the end-of-sequence token, and leaves that request out of its batch. llmbench says size_mismatch,
# blames rank 2, and exits 3. With temperature 0 the run passes.
name: divergent-sampling
server:
  engine: {model: "builtin:tiny", tp: 4, fault: "divergent_sampling:rank=2,request=9"}
workload:
  prompt_tokens: 16
  output_tokens: 64
  params: {temperature: 2, ignore_eos: false}
stages:
  - {concurrency: 8, requests: 512}
watchdog: {stall: 2s}
