"""The ways in which an `AuditReport` shows itself. All of them read ``evidence``.

- ``evidence``: what an audit found. ``setup``: what was audited, in plain words.
- ``wording``: the printed table and its sentences, rounded on the safe side.
- ``plot``: the bound as a bar. ``groups``: the terms for each group. ``flips``: before and after.
- ``page``: the saved page and the saved JSON.
"""
