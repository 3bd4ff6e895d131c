"""Finds 256-bit hashes within a Hamming distance, by multi-index hashing."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

type HashArray = NDArray[np.uint64]  # four words for each hash

HASH_BYTES, BAND_COUNT, BAND_BITS = 32, 16, 16
# Each band is looked up as it is and with each bit flipped, which finds every hash within 31 bits, and most beyond.
BAND_FLIPS = np.array([0, *(1 << bit for bit in range(BAND_BITS))], np.uint16)
QUERY_CHUNK_SIZE = 256


def parse_hashes(blobs: Iterable[bytes]) -> HashArray:
    return np.frombuffer(b"".join(blobs), np.uint64).reshape(-1, 4)


class HashIndex:
    def __init__(self, hashes: HashArray) -> None:
        self.hashes = hashes
        bands = np.ascontiguousarray(hashes.view(np.uint16).T)
        self._rows = np.concatenate([band.argsort(kind="stable").astype(np.int32) for band in bands])
        bucket_sizes = [np.bincount(band, minlength=2**BAND_BITS) for band in bands]
        self._bucket_starts = np.append(0, np.cumsum(bucket_sizes))

    def search_hashes(self, queries: HashArray, max_distance: int) -> set[tuple[int, int, int]]:
        """Return the query's index, the stored hash's index and the distance of each match."""
        matches = set[tuple[int, int, int]]()
        for offset in range(0, len(queries), QUERY_CHUNK_SIZE):
            chunk = queries[offset : offset + QUERY_CHUNK_SIZE]
            buckets = (chunk.view(np.uint16)[..., None] ^ BAND_FLIPS) + (np.arange(BAND_COUNT)[:, None] << BAND_BITS)
            starts = self._bucket_starts[buckets.ravel()]
            sizes = self._bucket_starts[buckets.ravel() + 1] - starts
            rows = self._rows[np.repeat(starts - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())]
            query_indices = np.repeat(np.arange(len(chunk)), sizes.reshape(len(chunk), -1).sum(1))
            distances = np.bitwise_count(self.hashes[rows] ^ chunk[query_indices]).sum(1)
            columns = np.stack([query_indices + offset, rows, distances.astype(int)])
            matches.update(zip(*columns[:, distances <= max_distance].tolist(), strict=True))
        return matches
