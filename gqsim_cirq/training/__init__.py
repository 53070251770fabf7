"""Training: pairs, losses, the objective, optimizers and checkpoints."""

import lazy_loader

# The top-level package re-exports this submodule as `gq.optimizers`.
__getattr__ = lazy_loader.attach(__name__, ["optimizers"])[0]
