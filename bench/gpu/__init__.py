"""The check for a GPU machine: ``python -m bench.gpu``. Each other module here is one step."""
