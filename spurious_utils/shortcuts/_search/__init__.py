"""Close the bracket on c(θ), from the cheapest stage up.

- ``ledger``: each row's verdict. Only the real model can mark a flip there.
- ``stages``: `search`, which chooses the stages for each kind of set.
- ``texts``: tries the members of a set of texts.
- ``attacks``: draws and attacks. They climb by ``ascent``, on a module's loss in ``torch_attack``.
- ``proofs``: runs a verifier's stages within the time limit.
- ``repeatable``: catches a model or a transform that is random, or mixes rows.
- ``precision``: catches a set that is finer than the rows' type.
"""
