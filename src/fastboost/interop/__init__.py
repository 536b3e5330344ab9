"""Models from XGBoost and LightGBM, and to ONNX."""
