"""The features, by axis. Importing them fills the table in `feature`, in this order."""

from importlib import import_module

AXES = ("change", "transaction", "table", "identity", "publication", "subscriber", "between")

for _axis in AXES:
    import_module(f"{__name__}.{_axis}")
