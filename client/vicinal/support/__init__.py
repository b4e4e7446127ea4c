"""Small helpers that the SDK and the server share. They need only the standard library, and are not for users."""
