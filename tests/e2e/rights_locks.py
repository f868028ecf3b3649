"""The rights that locking and cloning need."""

from rights import ADMIN, Route

HOLD = {"hold": True}
ROWS = [
    Route("POST /admin/v1/topics/*/lock", "/admin/v1/topics/none/lock", ADMIN, 404, HOLD),
    Route("POST /admin/v1/tables/*/*/lock", "/admin/v1/tables/shop/none/lock", ADMIN, 404, HOLD),
    Route(
        "POST /admin/v1/tables/*/*/clone",
        "/admin/v1/tables/shop/none/clone",
        ["read table shop.none", "create table shop.copy"],
        gives=404,
        body={"to": {"namespace": ["shop"], "name": "copy"}},
    ),
]
