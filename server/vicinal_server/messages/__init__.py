"""Conversions between the API's messages and what the registry and the models hold."""
