# For Java's clients, Spark and Kafka itself. `make interop` and `make bench` create it in .env/jvm.
channels: [conda-forge, nodefaults]
dependencies:
  - openjdk=17
  - maven=3.9
