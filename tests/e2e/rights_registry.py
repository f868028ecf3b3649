"""The rights that the schema registry's routes need. The subject `none` never has a version."""

from rights import Route

BAD = {"schema": "{"}
READ = ["read subject none"]
CLUSTER = ["alter-configs cluster"]


def row(pattern, needs, gives=200, body=None):
    method, path = pattern.split()
    sent = path.replace("*", "none" if "/schemas/" not in path else "1", 1).replace("*", "1")
    return Route(f"{method} /registry{path}", f"/registry{sent}", needs, gives, body)


ROWS = [
    Route("GET /registry", "/registry", []),
    Route("* /registry/**", "/registry/associations", [], 404),
    *(row(f"GET /{path}", []) for path in ("", "contexts", "schemas", "schemas/types", "subjects")),
    row("GET /schemas/guids/*", [], 404),
    *(
        row(f"GET /schemas/ids/*{end}", [], 404)
        for end in ("", "/schema", "/subjects", "/versions")
    ),
    row("POST /subjects/*", READ, 404, BAD),
    row("DELETE /subjects/*", ["delete subject none"], 404),
    row("GET /subjects/*/versions", READ, 404),
    row("POST /subjects/*/versions", ["write subject none"], 422, BAD),
    *(
        row(f"GET /subjects/*/versions/*{end}", READ, 404)
        for end in ("", "/schema", "/referencedby")
    ),
    row("DELETE /subjects/*/versions/*", ["delete subject none"], 404),
    row("POST /compatibility/subjects/*/versions", READ, 422, BAD),
    row("POST /compatibility/subjects/*/versions/*", READ, 422, BAD),
    row("GET /config", []),
    row("PUT /config", CLUSTER, 422, {}),
    row("DELETE /config", CLUSTER),
    row("GET /config/*", ["describe subject none"], 404),
    row("PUT /config/*", ["alter subject none"], 422, {}),
    row("DELETE /config/*", ["alter subject none"], 404),
    row("GET /mode", []),
    row("PUT /mode", CLUSTER, 422, {}),
    row("GET /mode/*", ["describe subject none"], 404),
    row("PUT /mode/*", CLUSTER, 422, {}),
    row("DELETE /mode/*", CLUSTER, 404),
]
