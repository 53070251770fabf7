"""Exact simulation of wide, shallow circuits by tensor-network contraction."""
