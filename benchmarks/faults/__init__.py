"""`kill -9` and a full disk, while files are being written."""
