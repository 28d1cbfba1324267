"""How numba is used: decorators, SIMD, one hash table and one heap."""
