"""The rights of the volumes' routes. A snapshot goes by its volume's."""

from rights import Route

ALL, ONE = "/admin/v1/volumes", "/admin/v1/volumes/*"

ROWS = [
    Route(f"GET {ALL}", ALL, []),
    Route(f"POST {ALL}", ALL, ["create volume v"], 400, {"name": "v", "size_bytes": 1}),
    Route(
        f"POST {ALL}",
        ALL,
        ["create volume v", "read volume o"],
        404,
        {"name": "v", "origin": "o@s"},
    ),
    Route(f"GET {ONE}", f"{ALL}/v@s", ["describe volume v"], 404),
    Route(f"PATCH {ONE}", f"{ALL}/v", ["alter volume v"], 404, {"size_bytes": 512}),
    Route(
        f"PATCH {ONE}",
        f"{ALL}/v",
        ["alter volume v", "write volume v"],
        404,
        {"size_bytes": 512, "shrink": True},
    ),
    Route(f"DELETE {ONE}", f"{ALL}/v@s", ["delete volume v"], 404),
    Route(f"POST {ONE}/snapshots", f"{ALL}/v/snapshots", ["alter volume v"], 404, {"name": "s"}),
]
