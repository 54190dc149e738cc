"""Private: reports as single offline HTML files, with inline SVG charts and no script."""
