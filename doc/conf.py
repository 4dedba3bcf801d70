"""Sphinx configuration: ``sphinx-build -W doc doc/_build``."""

project = "sklearn_gsm"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,TransformerMixin,object",
}
autodoc_typehints = "none"
napoleon_use_ivar = True
