title: Causal Representation Learning
author: the authors of Causal Representation Learning
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [_build, ".*", "**.ipynb_checkpoints", outputs]
bibtex_bibfiles: [refs.bib]

execute:
  execute_notebooks: force # the cache misses changes to the library
  timeout: 900
  stderr_output: remove # progress bars

parse:
  myst_enable_extensions: [amsmath, colon_fence, dollarmath]

html:
  extra_footer: Text under CC BY 4.0, code under the MIT licence.

sphinx:
  extra_extensions: [sphinx_proof, sphinx_exercise, sphinx-mathjax-offline]
  recursive_update: true
  config:
    bibtex_reference_style: author_year
    nb_code_prompt_show: Show {type}
    nb_code_prompt_hide: Hide {type}
    nb_merge_streams: true
    nb_render_markdown_format: myst
    nb_execution_show_tb: true
    html_theme_options:
      navbar_persistent: [] # without this the chapter menu does not open on phones
