from rights import Route

PATTERN = "POST /admin/v1/tables/*/*/erase/"
PATH = "/admin/v1/tables/shop/none/erase/"
SEARCH = ["delete table shop.none", "read table shop.none"]

ROWS = [
    Route(PATTERN + action, PATH + action, SEARCH, gives=404, body={})
    for action in ("list", "unlist", "log")
] + [
    Route(PATTERN + action, PATH + action, SEARCH[:1], gives=404, body={})
    for action in ("rows", "records", "purge")
]
