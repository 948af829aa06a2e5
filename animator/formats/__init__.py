"""Motion, gene and landmark files, tables, and writes that are whole or absent."""
