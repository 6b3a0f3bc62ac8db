"""`holdback demo`: a small shop around a real worker, and the story of its bad day."""
