"""scikit-learn estimators for classification, retrieval, graph completion and generation."""

import lazy_loader

# `theory` is a public module, which the top-level package re-exports.
__getattr__ = lazy_loader.attach(__name__, ["theory"])[0]
