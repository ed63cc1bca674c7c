"""The comparison behind the paper's Table 1, shared by the runs on ImageNet and Tiny ImageNet.

``training`` runs a ``protocol`` on the image ``sets``: ``trainer`` makes each network, and
``results`` scores their predictions.
"""
