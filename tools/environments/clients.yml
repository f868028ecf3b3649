# kcat, and what the Go and JavaScript clients need. `make interop` creates it in .env/clients.
channels: [conda-forge, nodefaults]
dependencies:
  - kafkacat=1.7
  - go-nocgo=1.26
  - nodejs=22
