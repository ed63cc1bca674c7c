"""The audited rows, a block at a time. An array or a table is a single block.

- ``stream``: reads a torch Dataset or DataLoader in blocks.
- ``domain``: the source or the target. It checks each block, and searches it.
- ``tally``: adds up the blocks' ledgers, and keeps no more of their rows than a report needs.
"""
