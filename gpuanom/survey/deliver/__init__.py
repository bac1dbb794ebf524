"""From saved scores to contact lists and map layers."""
