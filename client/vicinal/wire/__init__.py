"""The codec between Python data and the messages of `vicinal.v1`, shared by the SDK and the server."""
