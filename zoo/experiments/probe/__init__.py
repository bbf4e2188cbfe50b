"""Tests of memory: small models, trained on generated sequences and tried on longer ones."""
