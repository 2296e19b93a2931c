"""Notices when both distributions are in one environment, which no installer refuses."""

import logging
from importlib.metadata import distributions


def warn_if_installed_twice() -> None:
    full, agent = (
        next(iter(distributions(name=n)), None) for n in ("turnscope", "turnscope-agent")
    )
    if full and agent:
        logging.getLogger("turnscope").warning(
            "turnscope %s and turnscope-agent %s are both installed. They share files, so the "
            "later one overwrote part of the other, and removing either breaks both. Run "
            "`pip uninstall turnscope turnscope-agent`, then install one of them.",
            full.version,
            agent.version,
        )
