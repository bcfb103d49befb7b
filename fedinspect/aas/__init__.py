"""Asset Administration Shells and the catalog. Nothing is built here yet."""
