"""``python -m sklearn_gsm`` runs the quick start."""

from ._quickstart import main

main()
