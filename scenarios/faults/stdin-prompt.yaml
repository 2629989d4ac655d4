# Both ranks of an interactive chatbot read stdin, and only one gets the line. It goes on to the
# model's first all-reduce while the other still reads. llmbench says missing_rank with the cause
# stdin_read, gives the line that reads, and exits 3.
name: stdin-prompt
server:
  engine: {model: "builtin:tiny", tp: 2, fault: read_stdin}
api: {kind: stdin}
workload:
  prompt_tokens: 16
stages:
  - {concurrency: 1, requests: 4}
watchdog: {stall: 2s}
