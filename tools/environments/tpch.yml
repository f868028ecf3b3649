# The TPC-H data generator. `make bench-tpch` creates it in .env/tpch.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13
  - pip
  - pip:
      - tpchgen-cli==2.0.2
