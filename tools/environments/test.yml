# pytest and the real clients. `make test` creates it in .env/test.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13
  - pytest=9
  - pytest-xdist=3
  - pyiceberg=0.11
  - pyarrow=24
  - python-confluent-kafka=2.14
  - kafka-python=2.3
  - boto3=1
  - python-duckdb=1.5.1
  - python-snappy=0.7
  - lz4=4
  - zstandard=0.25
  - requests=2
  - prometheus_client=0.26
  - seaweedfs=4.18
  - rclone=1.73
  - rsync=3
  - postgresql=18
  # What Confluent's serializers need.
  - attrs=26
  - authlib=1
  - fastavro=1
  - googleapis-common-protos=1
  - httpx=0.28
  - jsonschema=4
  - orjson=3
  - protobuf=6
