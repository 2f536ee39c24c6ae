# `semcache book` runs the notebooks through papermill first, so Jupyter Book only lays out their outputs.
title: Semantic caching
author: the semcache authors
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [".*", _build]
execute:
  execute_notebooks: "off"
bibtex_bibfiles: [book/references.bib]
parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath]
html:
  favicon: book/favicon.svg
launch_buttons:
  notebook_interface: jupyterlab
  binderhub_url: ""
sphinx:
  extra_extensions: [semcache_lib.publish.sphinx_extension, sphinx-mathjax-offline]
  config:
    bibtex_reference_style: author_year
    smartquotes_action: qe # not dashes, or an option such as --marks could not be pasted
    myst_heading_anchors: 3
    nb_render_markdown_format: myst
    nb_merge_streams: true
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    html_context: {default_mode: auto}
