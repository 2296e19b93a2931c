"""The log of `serve`, in both of its processes."""

import logging
import time

log = logging.getLogger("turnscope.serve")


def configure_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%SZ")
    logging.Formatter.converter = time.gmtime
    logging.getLogger("turnscope").setLevel(logging.INFO)
