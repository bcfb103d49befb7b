"""Where a station fetches parts by itself."""
