"""How a server shares itself among concurrent calls, whatever the transport: which it admits, and where each runs."""
