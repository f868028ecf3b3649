"""The rights that changing a column's type needs."""

from rights import Route

ROWS = [
    Route(
        "POST /admin/v1/tables/*/*/retype",
        "/admin/v1/tables/shop/none/retype",
        ["alter table shop.none", "read table shop.none"],
        gives=404,
        body={"column": "a"},
    )
]
