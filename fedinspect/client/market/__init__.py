"""The customer's side: finding a model in a catalog, installing it and keeping it up to date."""
