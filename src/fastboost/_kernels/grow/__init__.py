"""Growing one tree from quantized gradients."""
