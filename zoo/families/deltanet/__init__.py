"""Gated DeltaNet: a matrix for each head, in which a new value replaces its key's old one."""
