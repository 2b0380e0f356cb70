"""Array methods that know nothing of electrical networks."""
