"""Label formats and images in; one in-memory form out; generated scenes."""
