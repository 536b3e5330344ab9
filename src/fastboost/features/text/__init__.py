"""Features of free text: a linear model's scores on the TF-IDF of words, word bigrams and character n-grams."""
