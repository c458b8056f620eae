"""The files on disk: which paths agents may use, what is ignored or secret, and writing safely."""
