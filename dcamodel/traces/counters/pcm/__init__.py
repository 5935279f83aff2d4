"""Readers for the logs of PCM's tools."""
