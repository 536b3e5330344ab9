from enum import IntEnum

from numpy import ndarray

class TokenKind(IntEnum):
    WORD = 1
    PAIR = 2
    CHARACTERS = 3

def tokenise(codes: ndarray, starts: ndarray, words_only: bool, n_threads: int) -> tuple[ndarray, ndarray]: ...
def words_of(codes: ndarray) -> list[tuple[int, str]]: ...

class TokenIndex:
    def __init__(self, vocabulary: ndarray) -> None: ...
    def find(self, tokens: ndarray, starts: ndarray, n_threads: int = 1) -> tuple[ndarray, ndarray]: ...
