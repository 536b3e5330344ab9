"""Tokenises text into *tokens*: 64-bit hashes of words, word bigrams, and character 3- and 4-grams within words.

The rules are arithmetic on code points and use no Unicode table, so they give the same tokens on every platform and
Python version. Saved models depend on them: a change needs a new kind of derived feature.
"""
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memmove, memset

from fastboost._kernels.runtime.maths cimport mix
from fastboost._kernels.runtime.threads cimport run_blocks, run_tasks, threads_for

import numpy as np


cpdef enum TokenKind:  # The kind is stored in the lowest two bits of a token, so that no token is 0.
    WORD = 1
    PAIR = 2
    CHARACTERS = 3


cdef enum Role:
    SPACE
    LETTER
    ALONE  # a one-character word: a symbol, or a character of a script that is written without spaces


cdef enum:
    TOKENS_A_CHARACTER = 4  # an upper bound: a word of n > 1 characters gives 2n - 1 n-grams, itself and one bigram
    LOOKUP_BLOCK = 4096  # A task looks up this many tokens.


ctypedef struct Tokenising:
    # The texts are divided into runs, one for each task. A run writes to `tokens` from TOKENS_A_CHARACTER times the
    # offset of its first character, so that no two runs overlap.
    const uint32_t* codes
    const int64_t* starts  # (texts + 1,): offsets in `codes`
    const int64_t* runs  # (runs + 1,): run i is the texts runs[i]:runs[i + 1]
    bint words_only
    uint64_t* tokens
    int64_t* counts  # (texts,): the number of distinct tokens in each
    uint64_t* seen  # (runs, n_slots): a hash table for each run, which is empty between texts
    Py_ssize_t n_slots


ctypedef struct Lookup:
    const uint64_t* table  # (mask + 1,)
    const int32_t* place_of_slot  # (mask + 1,)
    uint64_t mask
    const uint64_t* tokens
    int32_t* places  # one for each of `tokens`, or -1


cdef inline uint32_t fold(uint32_t code) noexcept nogil:
    # Normalises a code point: lower-cases Latin, Greek and Cyrillic, and maps full-width forms and the curly apostrophe
    # to ASCII.
    if 0xFF01 <= code <= 0xFF5E:
        code -= 0xFEE0
    if (0x41 <= code <= 0x5A or (0xC0 <= code <= 0xDE and code != 0xD7) or 0x391 <= code <= 0x3AB
            or 0x410 <= code <= 0x42F):
        return code + 0x20
    if 0x400 <= code <= 0x40F:
        return code + 0x50
    if 0x100 <= code <= 0x137 or 0x14A <= code <= 0x177 or 0x1E00 <= code <= 0x1EFF:
        return code | 1
    if 0x139 <= code <= 0x148 or 0x179 <= code <= 0x17E:
        return code + (code & 1)
    return 0x27 if code == 0x2019 else code


cdef inline Role role_of(uint32_t code) noexcept nogil:
    # Classifies a code point that `fold` has normalised.
    if code < 0x80:
        if 0x61 <= code <= 0x7A or 0x30 <= code <= 0x39 or code == 0x27:
            return LETTER
        return ALONE if code in (0x21, 0x24, 0x25, 0x2B, 0x3F, 0x40) else SPACE  # ! $ % + ? @
    if code < 0xC0 or 0x2000 <= code <= 0x206F or 0x3000 <= code <= 0x3004 or 0x3008 <= code <= 0x301F:
        return SPACE
    if code in (0x60C, 0x61B, 0x964, 0x965, 0xFE0F, 0xFEFF):  # Arabic and Indic punctuation, and invisible marks
        return SPACE
    if 0xE00 <= code <= 0x109F or 0x1780 <= code <= 0x17FF or 0x2070 <= code <= 0x9FFF or code >= 0x1F000:
        return ALONE
    return LETTER


cdef inline uint64_t as_token(uint64_t hash, TokenKind kind) noexcept nogil:
    return hash << 2 | <uint64_t>kind


cdef Py_ssize_t next_word(const uint32_t* codes, Py_ssize_t* start, Py_ssize_t end) noexcept nogil:
    # Advances start[0] to the next word before `end`, and returns the word's end, or start[0] if there is none.
    while start[0] < end and role_of(fold(codes[start[0]])) == SPACE:
        start[0] += 1
    cdef Py_ssize_t stop = start[0]
    while stop < end and role_of(fold(codes[stop])) == LETTER:
        stop += 1
    return stop + (stop == start[0] and stop < end)


cdef inline uint64_t hash_word(const uint32_t* codes, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef uint64_t hash = 0
    cdef Py_ssize_t place
    for place in range(start, stop):
        hash = mix(hash, fold(codes[place]))
    return hash


cdef Py_ssize_t list_tokens(const uint32_t* codes, Py_ssize_t start, Py_ssize_t end, bint words_only,
                            uint64_t* tokens) noexcept nogil:
    # Writes the tokens of the text codes[start:end] to `tokens`, with repeats, and returns their number.
    cdef Py_ssize_t count = 0, stop = next_word(codes, &start, end)
    cdef uint64_t word, previous = 0
    while stop > start:
        word = hash_word(codes, start, stop)
        tokens[count] = as_token(word, WORD)
        tokens[count + 1] = as_token(mix(previous, word), PAIR)
        count += 2
        if not words_only and stop - start > 1:
            count += list_letters(codes, start, stop, tokens + count)
        previous, start = word, stop
        stop = next_word(codes, &start, end)
    return count


cdef inline Py_ssize_t list_letters(const uint32_t* codes, Py_ssize_t start, Py_ssize_t stop,
                                    uint64_t* tokens) noexcept nogil:
    # Writes the character 3- and 4-grams of the word codes[start:stop] to `tokens`, and returns their number.
    cdef Py_ssize_t place, count = 0
    cdef uint64_t code, window = 0x20  # the last three characters, of 21 bits each, with a space around the word
    for place in range(start, stop + 1):
        code = fold(codes[place]) if place < stop else 0x20
        if place > start + 1:
            tokens[count] = as_token(mix(mix(4, window), code), CHARACTERS)
            count += 1
        window = (window << 21 | code) & 0x7FFFFFFFFFFFFFFFULL
        if place > start:
            tokens[count] = as_token(mix(3, window), CHARACTERS)
            count += 1
    return count


cdef inline Py_ssize_t slot_of(const uint64_t* table, uint64_t mask, uint64_t token) noexcept nogil:
    # Returns the slot of `token` in a linear-probing hash table of mask + 1 slots, or the empty slot where it belongs.
    cdef uint64_t slot = token >> 8 & mask
    while table[slot] and table[slot] != token:
        slot = slot + 1 & mask
    return slot


cdef Py_ssize_t drop_repeats(uint64_t* tokens, Py_ssize_t count, uint64_t* seen) noexcept nogil:
    # Moves the first occurrence of each of `count` tokens to the front, and returns their number. `seen` is all zeros
    # before and after, and has at least 4 * count + 2 slots.
    cdef Py_ssize_t index, slot, n_distinct = 0
    cdef uint64_t mask = 1
    while mask < <uint64_t>(2 * count):
        mask = 2 * mask + 1
    for index in range(count):
        slot = slot_of(seen, mask, tokens[index])
        if not seen[slot]:
            seen[slot] = tokens[n_distinct] = tokens[index]
            n_distinct += 1
    memset(seen, 0, (mask + 1) * sizeof(uint64_t))
    return n_distinct


cdef void tokenise_run(void* job, Py_ssize_t run, int thread) noexcept nogil:
    cdef const Tokenising* texts = <const Tokenising*>job
    cdef uint64_t* tokens = texts.tokens + TOKENS_A_CHARACTER * texts.starts[texts.runs[run]]
    cdef Py_ssize_t text, count
    for text in range(texts.runs[run], texts.runs[run + 1]):
        count = list_tokens(texts.codes, texts.starts[text], texts.starts[text + 1], texts.words_only, tokens)
        texts.counts[text] = drop_repeats(tokens, count, texts.seen + run * texts.n_slots)
        tokens += texts.counts[text]


def tokenise(const uint32_t[::1] codes, const int64_t[::1] starts, bint words_only, int n_threads):
    """Return the distinct tokens of each text, concatenated in order of appearance, and the texts' offsets among them.

    Text i is the code points codes[starts[i]:starts[i + 1]]. The returned offsets are (texts + 1,) too. With
    `words_only`, there are no character n-grams.
    """
    found, bounds = np.empty(TOKENS_A_CHARACTER * codes.shape[0] + 1, np.uint64), np.zeros(starts.shape[0], np.int64)
    if codes.shape[0] == 0:
        return found[:0], bounds
    cdef Py_ssize_t run, text, n_texts = starts.shape[0] - 1
    cdef int n_runs = threads_for(<int>min(n_threads, n_texts), 10.0 * codes.shape[0])
    cdef uint64_t[::1] tokens = found
    cdef int64_t[::1] ends = bounds, runs = np.arange(n_runs + 1, dtype=np.int64) * n_texts // n_runs
    cdef uint64_t[:, ::1] seen = np.zeros((n_runs, 4 * TOKENS_A_CHARACTER * np.diff(starts).max() + 2), np.uint64)
    cdef Tokenising job = Tokenising(&codes[0], &starts[0], &runs[0], words_only, &tokens[0], &ends[1], &seen[0, 0],
                                     seen.shape[1])
    with nogil:
        run_tasks(tokenise_run, &job, n_runs, n_runs)
        for text in range(n_texts):
            ends[text + 1] += ends[text]
        for run in range(1, n_runs):  # Move the runs together.
            memmove(&tokens[ends[runs[run]]], &tokens[TOKENS_A_CHARACTER * starts[runs[run]]],
                    (ends[runs[run + 1]] - ends[runs[run]]) * sizeof(uint64_t))
    return found[:ends[n_texts]], bounds


def words_of(const uint32_t[::1] codes):
    """Return (64-bit hash, normalised spelling) for each word of one text, whose code points are `codes`."""
    cdef Py_ssize_t start = 0, stop = next_word(&codes[0], &start, codes.shape[0]) if codes.shape[0] else 0
    words = []
    while stop > start:
        spelling = "".join([chr(fold(codes[place])) for place in range(start, stop)])
        words.append((as_token(hash_word(&codes[0], start, stop), WORD), spelling))
        start = stop
        stop = next_word(&codes[0], &start, codes.shape[0])
    return words


cdef void look_up(void* job, Py_ssize_t first, Py_ssize_t count, int thread) noexcept nogil:
    cdef const Lookup* lookup = <const Lookup*>job
    cdef Py_ssize_t index
    for index in range(first, first + count):
        lookup.places[index] = lookup.place_of_slot[slot_of(lookup.table, lookup.mask, lookup.tokens[index])]


cdef class TokenIndex:
    """A hash table from a token's 64-bit hash to its index in `vocabulary`, an array of distinct tokens."""

    cdef uint64_t[::1] table
    cdef int32_t[::1] places
    cdef uint64_t mask

    def __init__(self, const uint64_t[::1] vocabulary):
        cdef Py_ssize_t place, slot
        self.mask = (2 << int(len(vocabulary)).bit_length()) - 1
        self.table, self.places = np.zeros(self.mask + 1, np.uint64), np.full(self.mask + 1, -1, np.int32)
        for place in range(vocabulary.shape[0]):
            slot = slot_of(&self.table[0], self.mask, vocabulary[place])
            self.table[slot], self.places[slot] = vocabulary[place], place

    def find(self, const uint64_t[::1] tokens, const int64_t[::1] starts, int n_threads=1):
        """Return the vocabulary indices of `tokens`, without the unknown ones, and the texts' offsets among them.

        Text i has the token hashes tokens[starts[i]:starts[i + 1]], as `tokenise` returns them.
        """
        found, bounds = np.empty(tokens.shape[0], np.int32), np.zeros(starts.shape[0], np.int64)
        if tokens.shape[0] == 0:
            return found, bounds
        cdef int32_t[::1] places = found
        cdef int64_t[::1] ends = bounds
        cdef Py_ssize_t text, index, total = 0
        cdef Lookup job = Lookup(&self.table[0], &self.places[0], self.mask, &tokens[0], &places[0])
        with nogil:
            run_blocks(look_up, &job, tokens.shape[0], LOOKUP_BLOCK, threads_for(n_threads, 5.0 * tokens.shape[0]))
            for text in range(starts.shape[0] - 1):
                for index in range(starts[text], starts[text + 1]):
                    places[total] = places[index]
                    total += places[total] >= 0
                ends[text + 1] = total
        return found[:total].copy(), bounds
