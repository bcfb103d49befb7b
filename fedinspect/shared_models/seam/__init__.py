"""Tells defective weld seams from good ones, in long and thin scans."""
