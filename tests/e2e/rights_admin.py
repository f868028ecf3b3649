"""The rights that the admin API's routes for topics, groups, tables, pools and users need."""

from rights import ADMIN, ANYONE, Route


def route(method, pattern, needs, gives=200, body=None, names=()):
    """`names` fill the wildcards."""
    path = pattern.replace("*", "{}").format(*names)
    return Route(f"{method} /admin/v1/{pattern}", f"/admin/v1/{path}", needs, gives, body)


ORDERS, NONE = ("shop", "orders"), ("shop", "none")
BINDS = [f"{right} table shop.orders" for right in ("create", "write", "alter")]
MOVES = [f"{right} table shop.none" for right in ("read", "write", "delete")]
TABLED = {"name": "orders", "settings": {"table.enable": "true", "table.name": "shop.orders"}}

ROWS = [
    Route("GET /health", "/health", ANYONE),
    Route("* **", "/none", [], 404),
    route("GET", "status", []),
    route("GET", "topics", []),
    route("POST", "topics", ["create topic orders"], 409, {"name": "orders"}),
    route("POST", "topics", ["create topic orders", *BINDS], 409, TABLED),
    route("GET", "topics/*", ["describe topic orders"], names=["orders"]),
    route("PATCH", "topics/*", ["alter topic none"], 404, {"partitions": 2}, ["none"]),
    route("PATCH", "topics/*", ["alter-configs topic none"], 404, {}, ["none"]),
    route("DELETE", "topics/*", ["delete topic none"], 404, names=["none"]),
    route(
        "POST",
        "topics/*/partitions/*/import",
        ["write topic none", "delete topic none"],
        404,
        names=["none", 0],
    ),
    route("GET", "groups", []),
    route("GET", "groups/*", ["describe group none"], 404, names=["none"]),
    route("DELETE", "groups/*", ["delete group none"], 404, names=["none"]),
    route(
        "POST",
        "groups/*/reset",
        ["read group g", "read topic orders"],
        body={"to": "end", "topics": ["orders"]},
        names=["g"],
    ),
    route("GET", "broker", ["describe cluster"]),
    route("PATCH", "broker", ["alter-configs cluster"], body={"workers": None}),
    route("GET", "tables", []),
    route("GET", "tables/*/*", ["describe table shop.orders"], names=ORDERS),
    route("GET", "tables/*/*/history", ["describe table shop.orders"], names=ORDERS),
    route("POST", "tables/*/*/plan", ["read table shop.orders"], 200, {}, ORDERS),
    route("POST", "tables/*/*/commit", ["write table shop.none"], 404, {"add": [{}]}, NONE),
    route("POST", "tables/*/*/undrop", [MOVES[2], "create table shop.none"], 404, {}, NONE),
    route("POST", "tables/*/*/undrop", [*MOVES, "create table shop.b"], 404, {"as": "b"}, NONE),
    route("POST", "tables/*/*/purge", ["delete table shop.none"], 404, {}, NONE),
    route("GET", "pool", ["describe cluster"]),
    route("POST", "pool/repair", ADMIN),
    route("POST", "pool/scrub", ADMIN),
    route("POST", "pool/add-disk", ADMIN, 400, {}),
    route("POST", "pool/remove-disk", ADMIN, 400, {}),
    route("POST", "pool/replace-disk", ADMIN, 400, {}),
    route("GET", "self", []),
    route("GET", "users", ADMIN),
    route("POST", "users", ADMIN, 409, {"user": "admin"}),
    route("PATCH", "users/*", ADMIN, 404, {"admin": True}, ["none"]),
    route("DELETE", "users/*", ADMIN, 404, names=["none"]),
    route("GET", "acls", []),
    route("POST", "acls", ADMIN, body={}),
    route("GET", "routes", ADMIN),
]
