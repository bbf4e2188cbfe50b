"""The splits of versions 1 to 3 of the rules, by which their stored runs resume.

No new run comes here. Nothing in this folder may change what it gives.
"""
