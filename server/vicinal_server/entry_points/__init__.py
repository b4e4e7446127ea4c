"""What the SDK starts: `vicinal serve`, `vicinal compile`, and the transport of `Client.local`."""
