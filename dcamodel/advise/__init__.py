"""Advice built on the model: recommendations, plans and what-ifs."""
