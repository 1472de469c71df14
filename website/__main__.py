"""Build the website and the slides in build/website. They need no kernel and no network."""

import argparse
import sys

from authoring import ROOT
from website.build import build, rebuild

argparse.ArgumentParser(prog="run.py website", description=__doc__).parse_args()
site = ROOT / "build" / "website"
try:
    rebuild(site, build)
except (ValueError, OSError) as error:
    sys.exit(f"error: {error}")
except KeyboardInterrupt:
    sys.exit("\nStopped. Run the same command to build it again.")
print(f"Open {(site / 'index.html').as_uri()}\nThe slides: {(site / 'slides.html').as_uri()}")
