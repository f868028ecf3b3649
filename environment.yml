# The compiler and every library that the product needs. `make` creates it in .env/build.
channels: [conda-forge, nodefaults]
dependencies:
  - gcc_linux-64=14
  - gxx_linux-64=14
  - cmake=4
  - ninja=1.13
  - pkg-config=0.29
  - cmocka=2.0
  - libuv=1.52
  - libmicrohttpd=1.0
  - libcurl=8
  - openssl=3
  - libedit=3.1
  - lmdb=0.9
  - isa-l=2.32
  - xxhash=0.8
  - zlib=1.3
  - zstd=1.5
  - lz4-c=1.10
  - snappy=1.2
  - jansson=2.15
  - simdjson=4.6
  - libunistring=0.9
  - libarrow=25
  - libparquet=25
  - libduckdb=1.5.1
  - duckdb-extension-httpfs=1.5.1
  - libadbc-driver-manager=1.10
  - librdkafka=2.14
