"""HybridHiT-UNet and its global-attention ablation."""
