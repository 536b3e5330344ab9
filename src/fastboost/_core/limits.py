"""The largest inputs and settings that the library takes. `docs/data.md` lists them for users."""

MAX_ROWS = 2**31 - 2  # This limits one machine, and not a cluster.
MAX_COLUMNS = 2**24
MAX_FEATURES = 2**27  # Derived features count too.
MAX_CATEGORIES = 2**24  # A float32 holds every code of a column with so many.
MAX_VECTOR_WIDTH = 16_384
MAX_CLASSES = 10_000  # It also limits other outputs, such as target columns.
MAX_BINS = 65_535
MAX_LEAVES = 2**20
MAX_DEPTH = 2**20
MAX_SYMMETRIC_DEPTH = 16
MAX_ROUNDS = 10_000_000
MAX_TOKENS = 100_000  # It limits the vocabulary of one text column.
MAX_TEXT_LENGTH = 10_000  # Further characters are ignored. Saved models depend on it, so it cannot change.
MAX_KEYS = 2**62  # Combinations of categories are numbered in an int64.
MAX_FOLDS = 100
MAX_NODES = 2**31 - 1  # It limits a whole model.
MAX_QUERY_ROWS = 100_000
MAX_MAGNITUDE = 1e100  # It limits a target, offset or weight, so that squares and their sums stay finite.
