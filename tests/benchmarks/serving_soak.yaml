# The load of serving_soak.py, which starts the server and sets its address and the counts.
name: serving-soak
server:
  url: http://127.0.0.1:8000
workload:
  shared_prefix: {tokens: 40, groups: 4}
  prompt_tokens: {min: 4, max: 24}
  output_tokens: {min: 4, max: 24}
  cancel: 10%
  draw:
    repetition_penalty: [1, 1.3]
    presence_penalty: [0, 0.5]
    temperature: [0, 0.8]
    top_p: [1, 0.9]
stages:
  - {name: steady, concurrency: 24, requests: 90000}
  - name: overload
    concurrency: 96
    requests: 10000
    gates: [requests.failed > 0]
