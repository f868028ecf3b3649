"""The rights that the console's routes need."""

from rights import ANYONE, Route

ROWS = [
    Route("GET /", "/", ANYONE),
    Route("GET /console/*", "/console/main.js", ANYONE),
    Route(
        "GET /admin/v1/topics/*/partitions/*/records",
        "/admin/v1/topics/orders/partitions/0/records",
        ["read topic orders"],
    ),
    Route("GET /admin/v1/space", "/admin/v1/space", []),
    Route("GET /admin/v1/sql", "/admin/v1/sql", []),
    Route("POST /admin/v1/sql", "/admin/v1/sql", [], body={"sql": "select 1"}),
]
