# `make lint` creates it in .env/lint.
channels: [conda-forge, nodefaults]
dependencies:
  - clang-tools=22
  - clang=22
  - python=3.11
  - ruff=0.16
  - mypy=2
