"""Build the website and the slides in build/website. They need no kernel and no network."""

import argparse
import shutil

from authoring import ROOT
from website.build import build

argparse.ArgumentParser(prog="run.py website", description=__doc__).parse_args()
site = ROOT / "build" / "website"
shutil.rmtree(site, ignore_errors=True)
build(site)
print(f"Open {(site / 'index.html').as_uri()}\nThe slides: {(site / 'slides.html').as_uri()}")
