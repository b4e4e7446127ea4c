"""The codec between Python data and the messages of `vicinal.v1`, which the SDK and the server share."""
