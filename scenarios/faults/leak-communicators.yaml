# Every rank makes a communicator for each request, and never destroys it. Every request succeeds,
# but llmbench says leak of communicators, gives the line that makes them, and exits 3.
name: leak-communicators
server:
  engine: {model: "builtin:tiny", tp: 2, fault: leak_communicators}
workload:
  prompt_tokens: 16
  output_tokens: 16
stages:
  - {concurrency: 2, requests: 300}
watchdog: {stall: 2s}
