"""Tests of the Hub resolver, against a stand-in server on loopback."""
