"""The course as static pages, and its slides. `python3 run.py website` builds them."""
