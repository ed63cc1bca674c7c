"""What a model may rely on, each with a *probe* that changes it.

``base`` is the interface, and ``columns``, ``words`` and ``images`` are its three kinds.
"""
