"""POST /llama/ with {"prompts": [...], "max_gen_len": N}, on loopback, one request at a time."""

from __future__ import annotations

import json
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer


def serve_http(port: int, complete: Callable[[list[str], int], list[str]]) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            if self.path != "/llama/":
                self.send_error(404)
                return
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            texts = complete(request["prompts"], request["max_gen_len"])
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            results = [{"generation": text} for text in texts]
            self.wfile.write(json.dumps({"results": results}).encode())

    HTTPServer(("127.0.0.1", port), Handler).serve_forever()
