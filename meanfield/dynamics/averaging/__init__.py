"""G_c(θ) = Σ_n Multinomial(n; l_c, θ) κ(n): a kernel averaged over neighbourhoods.

Each rule serves a run of classes. The rules are written for both NumPy and `jax.numpy` (the
argument `xp`), so that `orders` can try them out without compiling any.
"""
