import jax
import pytest


@pytest.fixture(scope="module", autouse=True)
def quick_compilation():
    """Optimising the tests' small networks takes longer than training them."""
    name = "jax_disable_most_optimizations"
    before = jax.config.read(name)
    jax.config.update(name, True)
    yield
    jax.config.update(name, before)
