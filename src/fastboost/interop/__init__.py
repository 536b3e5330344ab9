"""Importing models from XGBoost, LightGBM and CatBoost, and exporting models to ONNX and C."""
