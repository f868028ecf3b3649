"""Spark with Iceberg's Java library, given only the catalog's URL."""

from jvm import SPARK_FLAGS, JavaProgram


def start_spark(server, folder):
    # The catalog hands out the S3 endpoint. Should it ever not, requests fail on our HTTP port.
    environment = {"SPARK_LOCAL_IP": "127.0.0.1", "AWS_ENDPOINT_URL": server.url}
    flags = [*SPARK_FLAGS, "-Xmx2g"]
    return JavaProgram("SparkQueries.java", "spark", folder, server.url, flags, environment)


def column(spark, statement):
    return [value for row in spark(statement) for value in row.values()]
