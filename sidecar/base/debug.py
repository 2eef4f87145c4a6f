"""Lines for READYGATE_LOG_LEVEL=debug, from the layers below the sidecar's log."""

import logging

logger = logging.getLogger("readygate.debug")


def debug(event: str, **fields: object) -> None:
    logger.debug(event, extra={"fields": fields})
