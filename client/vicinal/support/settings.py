"""The server's settings and their defaults.

They stand here, below the server, so that `vicinal serve --help` can show the defaults without importing it.
"""

from dataclasses import dataclass, field

MIB = 2**20

# The fractions of the machine's memory that apply where no size is set.
DEFAULT_CACHE_FRACTION = 0.4
DEFAULT_JOB_MEMORY_FRACTION = 0.5


@dataclass(frozen=True)
class Settings:
    """What an operator can set. Each field but `needs_keys` is an option that `vicinal serve --help` describes."""

    # The URL may hold a password.
    db: str = field(default="sqlite:///vicinal.db", repr=False)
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
    # The server sets this itself, where neither loopback nor client certificates keep strangers out.
    needs_keys: bool = False

    def address(self, port: int) -> str:
        """Return the host with a port, as gRPC writes them. An IPv6 host gets brackets."""
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    @property
    def upload_bytes(self) -> int:
        return int(self.upload_mb * MIB)

    def cache_bytes(self, total_memory: int) -> int:
        """Return the bytes that each serving process may fill with models, on a machine of `total_memory` bytes."""
        for_all_workers = self.cache_mb * MIB if self.cache_mb else DEFAULT_CACHE_FRACTION * total_memory
        return int(for_all_workers) // self.workers

    def job_memory_bytes(self, total_memory: int) -> int:
        """Return the bytes that one training may use, on a machine of `total_memory` bytes."""
        return int(self.job_memory_mb * MIB if self.job_memory_mb else DEFAULT_JOB_MEMORY_FRACTION * total_memory)


# Where a client looks for a server that was started with the defaults.
DEFAULT_ADDRESS = f"localhost:{Settings.port}"
