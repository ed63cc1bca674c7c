"""Tables as people save them. ``reading`` takes a file through three stages.

1. ``formats`` makes a ``grid`` of text cells, by way of ``delimited``, or ``workbook`` and
   ``merged``.
2. ``layout`` finds the header and the rows in it.
3. ``values`` turns each column into numbers, truth values or text.

Each stage records what it decided in ``notes``. ``writing`` saves a table.
"""
