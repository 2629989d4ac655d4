# The server gets a private /dev/shm of 1 MiB, and its collectives library sizes its segment without
# reserving it, as NCCL 2.12 to 2.18 did. Warm-up touches few pages and passes. The first request
# needs more than there are, and ranks die of SIGBUS. llmbench says shm_exhausted, and exits 3.
# With two ranks, set shm_size to 256KiB.
name: shm-sigbus
server:
  engine: {model: "builtin:tiny", tp: 4}
  env: {HOSTCCL_SHM: sparse}
  shm_size: 1MiB
workload:
  prompt_tokens: 128
  output_tokens: 16
stages:
  - {concurrency: 1, requests: 4}
watchdog: {stall: 2s}
