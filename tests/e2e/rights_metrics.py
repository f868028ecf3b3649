from rights import Route

ROWS = [Route("GET /metrics", "/metrics", ["describe cluster"])]
