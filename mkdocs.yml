site_name: fastboost
site_dir: build/site
theme:
  name: readthedocs
nav:
  - index.md
  - data.md
  - validation.md
  - forecasting.md
  - decisions.md
  - warnings.md
  - command.md
  - updating.md
  - accuracy.md
  - losses.md
  - intervals.md
  - survival.md
  - explaining.md
  - serving.md
  - moving.md
  - scaling.md
  - performance.md
  - mathematics.md
  - architecture.md
  - model-format.md
  - api.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]  # an editable install has no folder in which to find the submodules
          options:
            docstring_style: numpy
            force_inspection: true  # the options' docstrings are written at import
            show_root_heading: true
            show_source: false
            show_bases: false
            inherited_members: [fit, predict, predict_raw, staged_predict, apply, describe, save]
            filters: ["!^_", "!_request$", "!^(bind|n_outputs|link|baseline|gradients_at_baseline|hessian_unit|steady_mean|calibration|hazard_curve|typical_hessian|first_guess|fill|leaf_steps|mean|means|formulas|parameter|arguments|for_constant|has_unit_hessians|of)$"]
