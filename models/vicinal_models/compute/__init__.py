"""How numeric code runs: Numba's compiler, the thread pool, and SIMD arithmetic."""
