"""The rights that the Iceberg catalog's routes need."""

from rights import ANYONE, Route

SPACES, SHOP = "/v1/namespaces", "/v1/namespaces/shop"
TABLE, ORDERS, NONE = f"{SPACES}/*/tables/*", f"{SHOP}/tables/orders", f"{SHOP}/tables/none"
VIEW, NO_VIEW = f"{SPACES}/*/views/*", f"{SHOP}/views/none"
SEES, LOOKS, READS = (
    ["describe table shop.*"],
    ["describe table shop.orders"],
    ["read table shop.orders"],
)
CREATES = ["create table shop.new"]
NEW = {"name": "new", "metadata-location": "none"}
MOVES = [f"{right} table shop.none" for right in ("read", "write", "delete")] + CREATES
MOVE = {
    "source": {"namespace": ["shop"], "name": "none"},
    "destination": {"namespace": ["shop"], "name": "new"},
}
APPEND = {"updates": [{"action": "add-snapshot"}]}
ALTER = {"updates": [{"action": "set-properties", "updates": {"a": "b"}}]}
CREATION = {"requirements": [{"type": "assert-create"}]} | APPEND
WRITE_ORDERS, ALTER_ORDERS = "write table shop.orders", "alter table shop.orders"

ROWS = [
    Route("GET /v1/config", "/v1/config", []),
    Route("POST /v1/oauth/tokens", "/v1/oauth/tokens", ANYONE, 400),
    Route("* /v1/**", "/v1/none", [], 406),
    Route(f"GET {SPACES}", SPACES, []),
    Route(f"POST {SPACES}", SPACES, ["create table shop.*"], 409, {"namespace": ["shop"]}),
    Route(
        f"POST {SPACES}",
        SPACES,
        ["create table shop."],
        409,
        {"namespace": ["shop"], "properties": {"a": "b"}},
    ),
    Route(f"HEAD {SPACES}/*", SHOP, SEES, 204),
    Route(f"GET {SPACES}/*", SHOP, SEES),
    Route(f"DELETE {SPACES}/*", SHOP, ["delete table shop."], 409),
    Route(f"POST {SPACES}/*/properties", f"{SHOP}/properties", ["alter table shop."], body={}),
    Route(f"GET {SPACES}/*/tables", f"{SHOP}/tables", SEES),
    Route(f"POST {SPACES}/*/tables", f"{SHOP}/tables", CREATES, 400, NEW),
    Route(f"POST {SPACES}/*/tables", f"{SHOP}/tables", CREATES, 400, NEW | {"stage-create": True}),
    Route(f"POST {SPACES}/*/register", f"{SHOP}/register", CREATES, 400, NEW),
    Route(
        f"POST {SPACES}/*/register",
        f"{SHOP}/register",
        [*CREATES, "delete table shop.new"],
        400,
        NEW | {"overwrite": True},
    ),
    Route(f"HEAD {TABLE}", ORDERS, LOOKS, 204),
    Route(f"GET {TABLE}", ORDERS, LOOKS),
    Route(f"GET {TABLE}/credentials", f"{ORDERS}/credentials", LOOKS),
    Route(f"POST {TABLE}", ORDERS, [WRITE_ORDERS], 400, APPEND),
    Route(f"POST {TABLE}", ORDERS, [WRITE_ORDERS], body={"updates": []}),
    Route(f"POST {TABLE}", ORDERS, [ALTER_ORDERS], body=ALTER),
    Route(f"POST {TABLE}", f"{SHOP}/tables/new", [*CREATES, "write table shop.new"], 400, CREATION),
    Route(f"DELETE {TABLE}", NONE, ["delete table shop.none"], 404),
    Route(f"POST {TABLE}/metrics", f"{ORDERS}/metrics", LOOKS, 204),
    Route(f"POST {TABLE}/plan", f"{ORDERS}/plan", READS, body={}),
    Route(f"GET {TABLE}/plan/*", f"{ORDERS}/plan/1", READS, 404),
    Route(f"DELETE {TABLE}/plan/*", f"{ORDERS}/plan/1", READS, 204),
    Route(f"POST {TABLE}/tasks", f"{NONE}/tasks", ["read table shop.none"], 404, {}),
    Route("POST /v1/tables/rename", "/v1/tables/rename", MOVES, 404, MOVE),
    Route(
        "POST /v1/transactions/commit",
        "/v1/transactions/commit",
        [ALTER_ORDERS, "write table shop.none"],
        404,
        {
            "table-changes": [
                {"identifier": {"namespace": ["shop"], "name": "orders"}} | ALTER,
                {"identifier": MOVE["source"]} | APPEND,
            ]
        },
    ),
    Route(f"GET {SPACES}/*/views", f"{SHOP}/views", SEES),
    Route(f"POST {SPACES}/*/views", f"{SHOP}/views", CREATES, 400, NEW),
    Route(f"POST {SPACES}/*/register-view", f"{SHOP}/register-view", CREATES, 400, NEW),
    Route(f"HEAD {VIEW}", NO_VIEW, ["describe table shop.none"], 404),
    Route(f"GET {VIEW}", NO_VIEW, ["describe table shop.none"], 404),
    Route(f"POST {VIEW}", NO_VIEW, ["alter table shop.none"], 404, {}),
    Route(f"DELETE {VIEW}", NO_VIEW, ["delete table shop.none"], 404),
    Route("POST /v1/views/rename", "/v1/views/rename", MOVES, 404, MOVE),
]
