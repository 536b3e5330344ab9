from enum import IntEnum

import numpy as np

class TokenKind(IntEnum):
    WORD = 1
    PAIR = 2
    CHARACTERS = 3

def tokenise(
    codes: np.ndarray, starts: np.ndarray, words_only: bool, n_threads: int
) -> tuple[np.ndarray, np.ndarray]: ...
def words_of(codes: np.ndarray) -> list[tuple[int, str]]: ...

class TokenIndex:
    def __init__(self, vocabulary: np.ndarray) -> None: ...
    def find(self, tokens: np.ndarray, starts: np.ndarray, n_threads: int = 1) -> tuple[np.ndarray, np.ndarray]: ...
