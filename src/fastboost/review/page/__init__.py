"""The report's HTML page. It is one file, with its style and its SVG charts inline, and without script."""
