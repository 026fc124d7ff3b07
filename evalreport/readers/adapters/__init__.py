"""One module for each tool with a simple export format. Each defines `read_export`, and is listed in the registry."""
