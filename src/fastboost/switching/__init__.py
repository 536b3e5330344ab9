"""What `fastboost.lightgbm` and `fastboost.xgboost` share. They translate their library's calls onto our engine."""
