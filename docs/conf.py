"""Sphinx's settings. The site loads nothing from the network."""

from importlib.metadata import version as installed_version

from docutils import nodes
from latex2mathml.converter import convert

project = html_title = "sklearn-gd"
release = installed_version(project)
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = html_copy_source = False
html_math_renderer = "mathml"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

default_role = "code"
autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,CallbackSupportMixin,_MetadataRequester,"
    "BaseException",
    "exclude-members": "set_fit_request,set_score_request",
}
napoleon_use_ivar = True
strip_signature_backslash = True  # or coef_ would lose its underscore
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"


def as_mathml(translator, node):
    """Browsers draw MathML themselves, where MathJax would be fetched from a server."""
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    # Without padding, the theme puts a scroll bar beside a tall formula.
    mathml = convert(node.astext(), display=display)
    translator.body.append(mathml.replace("<math", '<math style="padding: 0.4em 0"', 1))
    raise nodes.SkipNode


def setup(app):
    app.add_html_math_renderer("mathml", (as_mathml, None), (as_mathml, None))
