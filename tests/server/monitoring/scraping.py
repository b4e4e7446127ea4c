"""This module reads a server's metrics as Prometheus does."""

import urllib.request

from prometheus_client.parser import text_string_to_metric_families


def scrape(port):
    """Return the value of each sample. Its key is a tuple of the sample's name and its sorted label values."""
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(f"http://127.0.0.1:{port}/metrics") as response:
        text = response.read().decode()
    values = {}
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            values[sample.name, *sorted(sample.labels.values())] = sample.value
    return values
