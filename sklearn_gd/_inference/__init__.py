"""Standard errors, tests and intervals for an unpenalised fit. Start at `api.py`."""
