from rights import Route

ROWS = [Route("GET /admin/v1/cluster", "/admin/v1/cluster", ["describe cluster"], gives=400)]
