"""Exact similarities as differentiable functions of JAX arrays or PyTorch tensors."""
