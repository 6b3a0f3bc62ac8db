"""`holdback demo`: a real worker and a small shop, whose export breaks and whose notifications are cancelled."""
