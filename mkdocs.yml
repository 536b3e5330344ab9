site_name: fastboost
site_dir: build/site
theme:
  name: readthedocs
nav:
  - index.md
  - Start:
      - install.md
      - options.md
  - Tutorials:
      - tutorials/first-model.md
      - tutorials/decision.md
      - tutorials/forecast.md
      - tutorials/small-table.md
      - tutorials/shipping.md
  - Fitting:
      - data.md
      - validation.md
      - automatic.md
      - losses.md
      - forecasting.md
      - intervals.md
      - survival.md
      - scaling.md
  - After the fit:
      - decisions.md
      - warnings.md
      - explaining.md
      - serving.md
      - updating.md
      - command.md
  - Reference:
      - moving.md
      - accuracy.md
      - performance.md
      - mathematics.md
      - architecture.md
      - model-format.md
      - api.md
      - docstrings.md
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
            filters: ["!^_", "!_request$", "!^(bind|n_outputs|link|baseline|gradients_at_baseline|metric_factor|gradient_scales|output_means|penalty_unit|min_leaf_rows|hazard_curve|first_guess|fill|leaf_steps|mean|means|formulas|parameter|arguments|for_constant|has_unit_hessians|of)$"]
