"""Charts. Each is laid out as a `Drawing` of a given width, which is then rendered as inline SVG or as a file."""
