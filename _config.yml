# Jupyter Book's settings. `evalreport build` adds its own, and completes the table of contents.
title: evalreport
evalreport:
  folders: {manual: docs}
sphinx:
  extra_extensions: [sphinx.ext.autodoc]
  local_extensions: {markdown_docstrings: _ext}
  config:
    autodoc_member_order: bysource
    autodoc_typehints: none
    add_module_names: false
    toc_object_entries_show_parents: hide
