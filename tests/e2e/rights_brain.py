"""The rights that LakeBrain's routes need."""

from rights import Route

TABLES = "/admin/v1/tables"
READ, ALTER = "read table shop.orders", "alter table shop.orders"

ROWS = [
    Route(f"POST {TABLES}/*/*/optimize", f"{TABLES}/shop/orders/optimize", [ALTER], body={}),
    Route(f"GET {TABLES}/*/*/brain", f"{TABLES}/shop/orders/brain", [READ]),
    Route(
        f"POST {TABLES}/*/*/brain/round",
        f"{TABLES}/shop/orders/brain/round",
        [READ, ALTER],
        body={},
    ),
]
