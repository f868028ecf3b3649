"""The rights that S3's calls need. The bucket `photos` has the object `cat`."""

from rights import S3Call as Call

BUCKET, CAT, NEW = {"Bucket": "photos"}, *({"Bucket": "photos", "Key": k} for k in ("cat", "new"))
UPLOAD = NEW | {"UploadId": "none"}
LOOK, READ, WRITE = "describe object photos/*", "read object photos/cat", "write object photos/new"

ROWS = [
    Call("list_buckets", {}, []),
    Call("head_bucket", BUCKET, [LOOK]),
    Call("get_bucket_location", BUCKET, [LOOK]),
    Call("get_bucket_versioning", BUCKET, [LOOK]),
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
]
