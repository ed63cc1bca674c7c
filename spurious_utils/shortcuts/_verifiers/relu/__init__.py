"""ReLU networks, of which a linear model is the case with one layer.

``read_sklearn`` and ``read_torch``, with ``torch_layers``, give the layers. ``network`` fixes a
row's other columns in them. ``verifier`` then runs ``linear_bounds``, ``split_bounds`` and ``milp``
in that order.
"""
