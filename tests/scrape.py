"""Reads /metrics with Prometheus's own parser."""

from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    """Names are given without `streamlake_`."""

    def __init__(self, server):
        reply = server.http("GET", "/metrics")
        assert reply.status_code == 200, reply.text
        assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        self.text = reply.content.decode()
        self.families = list(text_string_to_metric_families(self.text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def series(self, name, **labels):
        return [
            sample
            for sample in self.samples
            if sample.name.removeprefix("streamlake_") == name
            and labels.items() <= sample.labels.items()
        ]

    def __call__(self, name, **labels):
        """The sum of the series that have those labels."""
        return sum(sample.value for sample in self.series(name, **labels))
