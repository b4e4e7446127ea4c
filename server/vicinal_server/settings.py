"""What an operator can set. `vicinal serve --help` describes each."""

from dataclasses import dataclass, field

import psutil

from vicinal_models.compute import container

MIB = 2**20


@dataclass(frozen=True)
class Settings:
    db: str = field(repr=False)
    host: str = "127.0.0.1"
    port: int = 50051
    workers: int = 1
    cache_mb: float | None = None
    job_workers: int = 2
    job_memory_mb: float | None = None
    job_seconds: float = 6 * 3600
    lease_seconds: float = 10
    drain_seconds: float = 20
    drain_delay: float = 0
    max_calls: int = 100
    upload_mb: float = 16 * 1024
    admin_key_file: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    tls_client_ca: str | None = None
    metrics_host: str = "127.0.0.1"
    metrics_port: int | None = None
    otlp_endpoint: str | None = None
    cluster: str | None = None
    # Set by `serve`, where neither loopback nor client certificates keep strangers out.
    needs_keys: bool = False

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    @property
    def cache_bytes(self) -> int:
        return int(self.cache_mb * MIB if self.cache_mb else 0.4 * _memory()) // self.workers

    @property
    def upload_bytes(self) -> int:
        return int(self.upload_mb * MIB)

    @property
    def job_memory_bytes(self) -> int:
        return int(self.job_memory_mb * MIB if self.job_memory_mb else 0.5 * _memory())


def _memory() -> int:
    return container.memory_bytes(psutil.virtual_memory().total)
