"""The pages for people at a station and in the lab."""
