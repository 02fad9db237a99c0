"""The optimiser's settings (§5.3)."""

ADAM_BETAS, ADAM_EPSILON = (0.9, 0.98), 1e-9


def learning_rate(step: int, d_model: int = 512, warmup_steps: int = 4000) -> float:
    """Equation 3. It rises in a line for `warmup_steps`, then falls with 1 / √step. Steps count from 1."""
    return d_model**-0.5 * min(step**-0.5, step * warmup_steps**-1.5)
