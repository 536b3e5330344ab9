"""A fitted model: a schema, a flat forest and a link. Nothing here imports training code or scikit-learn."""
