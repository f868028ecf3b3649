"""The rights that S3's calls and the routes about buckets need.
The bucket `photos` has the object `cat`."""

from rights import Route
from rights import S3Call as Call

BUCKET, CAT, NEW = {"Bucket": "photos"}, *({"Bucket": "photos", "Key": k} for k in ("cat", "new"))
UPLOAD = NEW | {"UploadId": "none"}
LOOK, READ, WRITE = "describe object photos/*", "read object photos/cat", "write object photos/new"
ALTER_BUCKET, ALTER_CAT, SEE_CAT = (
    "alter object photos/",
    "alter object photos/cat",
    "describe object photos/cat",
)
BRANCH = ["alter object none/", "read object none/*", "create object twig/"]

ROWS = [
    Call("list_buckets", {}, []),
    Call("head_bucket", BUCKET, [LOOK]),
    Call("get_bucket_location", BUCKET, [LOOK]),
    Call("get_bucket_versioning", BUCKET, [LOOK]),
    Call("get_object_lock_configuration", BUCKET, [LOOK], 404),
    Call("list_object_versions", BUCKET, [LOOK]),
    Call("put_bucket_versioning", BUCKET | {"VersioningConfiguration": {}}, [ALTER_BUCKET], 400),
    Call("put_object_lock_configuration", BUCKET, [ALTER_BUCKET], 400),
    Call("get_object_retention", CAT, [SEE_CAT], 400),
    Call("get_object_legal_hold", CAT, [SEE_CAT], 400),
    Call("put_object_retention", CAT, [ALTER_CAT], 400),
    Call("put_object_legal_hold", CAT, [ALTER_CAT], 400),
    Call(
        "put_object",
        NEW | {"ObjectLockLegalHoldStatus": "ON"},
        [WRITE, "alter object photos/new"],
        400,
    ),
    Call("get_object", CAT | {"VersionId": "null"}, [READ]),
    Call("delete_object", NEW | {"VersionId": "null"}, ["delete object photos/new"], 204),
    Call("list_multipart_uploads", BUCKET, [LOOK]),
    Call("list_objects", BUCKET, [LOOK]),
    Call("list_objects_v2", BUCKET, [LOOK]),
    Call("create_bucket", BUCKET, ["create object photos/"], 409),
    Call("delete_bucket", BUCKET, ["delete object photos/"], 409),
    Call("head_object", CAT, ["describe object photos/cat"]),
    Call("get_object", CAT, [READ]),
    Call("get_object_tagging", CAT, [READ]),
    Call("put_object", NEW | {"Body": b"bytes"}, [WRITE]),
    Call("copy_object", NEW | {"CopySource": CAT}, [READ, WRITE]),
    Call(
        "rename_object",
        NEW | {"RenameSource": "photos/none"},
        ["read object photos/none", "delete object photos/none", WRITE],
        404,
    ),
    Call("put_object_tagging", CAT | {"Tagging": {"TagSet": []}}, ["write object photos/cat"]),
    Call("delete_object_tagging", CAT, ["write object photos/cat"], 204),
    Call("create_multipart_upload", NEW, [WRITE]),
    Call("upload_part", UPLOAD | {"PartNumber": 1, "Body": b"bytes"}, [WRITE], 404),
    Call("upload_part_copy", NEW | {"PartNumber": 1, "CopySource": CAT}, [READ, WRITE]),
    Call("list_parts", UPLOAD, [WRITE], 404),
    Call("complete_multipart_upload", UPLOAD, [WRITE], 404),
    Call("abort_multipart_upload", UPLOAD, [WRITE], 404),
    Call("delete_object", NEW, ["delete object photos/new"], 204),
    Call(
        "delete_objects",
        BUCKET | {"Delete": {"Objects": [{"Key": "new"}]}},
        ["delete object photos/new"],
    ),
    Route("GET /admin/v1/buckets", "/admin/v1/buckets", []),
    *(
        Route(
            f"POST /admin/v1/buckets/*/{kind}",
            f"/admin/v1/buckets/none/{kind}",
            BRANCH,
            404,
            {"name": "twig"},
        )
        for kind in ("snapshot", "clone")
    ),
    Route("DELETE /admin/v1/buckets/*", "/admin/v1/buckets/none", ["delete object none/*"], 404),
]
