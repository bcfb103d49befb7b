"""One function for each submodel of a release's shell."""
