"""What every layer of the server uses: model references, checks of a caller's text, and error translation."""
