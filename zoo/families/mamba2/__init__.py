"""Mamba-2: a matrix for each head, which fades at a rate that the input chooses."""
